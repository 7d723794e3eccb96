"""Hold-outs, the optimiser, the training loop and its checkpoints."""
