"""Top-k, filters, diversity and the index, on arrays."""
