"""What only the explorer page asks of the server. None of it changes anything."""
