"""The routes. An id may hold any character, a slash too, so each is matched as a path."""
