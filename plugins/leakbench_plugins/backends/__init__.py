"""The built-in backends, one to a file."""
