"""The two built-in jobs, and a member's own. The platform knows them only as `Job`s."""
