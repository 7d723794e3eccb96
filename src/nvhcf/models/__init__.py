"""The two architectures, and what they share. They work on row numbers, never on ids."""
