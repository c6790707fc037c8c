"""The built-in domains, one to a file."""
