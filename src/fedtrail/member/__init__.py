"""One member: its home, keys and peers, and the client under both the commands and Python."""
