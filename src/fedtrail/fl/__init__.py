"""Screening and fusion rules, which need no torch, and local training."""
