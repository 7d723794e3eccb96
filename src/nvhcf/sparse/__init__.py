"""Sparse containers, and the neighbour solver."""
