"""Compiling and deploying the contracts, sending statements and reading records."""
