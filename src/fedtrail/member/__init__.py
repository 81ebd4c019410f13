"""Running a real consortium from a home folder: services, membership, terms and roles."""
