"""The HTTP server, and the journal that keeps its writes."""
