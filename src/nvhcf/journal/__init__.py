"""The record of all that a model was told after its tables were written, in SQLite or PostgreSQL."""
