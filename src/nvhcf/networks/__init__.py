"""Tensors only: priors, inference networks, decoders, interaction heads and the objectives."""
