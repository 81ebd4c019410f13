"""The roles. Each reads the chain, works out the next thing that it owes, and does it."""
