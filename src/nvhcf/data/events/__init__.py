"""From the rows of a log to weighted events."""
