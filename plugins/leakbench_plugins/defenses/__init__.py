"""The built-in defenses, one to a file."""
