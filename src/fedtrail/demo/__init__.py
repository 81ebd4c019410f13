"""`fedtrail demo` and `fedtrail simulate`: both traffic jobs, on a throwaway chain and Kubo."""
