"""Plumbing that knows nothing of fedtrail: files, JSON, HTTP, retries and processes."""
