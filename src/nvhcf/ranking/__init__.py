"""Arrays only: sparse rows, neighbours and top-k."""
