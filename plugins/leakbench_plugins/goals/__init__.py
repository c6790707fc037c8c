"""The built-in goals, one to a file."""
