"""Hold-outs, batches, the loop and its stopping rule."""
