"""The public class, its live state and its file."""
