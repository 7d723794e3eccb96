"""Fitting the networks, which alone needs PyTorch."""
