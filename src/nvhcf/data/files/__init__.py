"""From files and frames to polars tables, and back."""
