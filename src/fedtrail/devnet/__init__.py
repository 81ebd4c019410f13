"""Install, start and stop a local chain and Kubo."""
