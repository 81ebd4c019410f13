"""A whole consortium on one machine, on a throwaway chain and Kubo node."""
