"""A member's own code: what it must offer, and how a PyTorch job is run."""
