"""The Kubo client, CIDs and CAR files."""
