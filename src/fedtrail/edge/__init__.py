"""Models for a vehicle's edge device, which runs them without PyTorch."""
