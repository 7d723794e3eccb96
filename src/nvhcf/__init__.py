"""Neural Variational Hybrid Collaborative Filtering."""
