"""Finding the code that a member runs for a task: its own file, or an installed job."""
