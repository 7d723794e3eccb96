"""Layers and distributions that both architectures use."""
