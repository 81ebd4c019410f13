"""Federated learning and model exchange that an auditor can recompute, bit for bit."""
