"""Feature tables to sparse matrices."""
