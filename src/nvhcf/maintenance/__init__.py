"""What the commands do with a model, its journal and the user's tables together."""
