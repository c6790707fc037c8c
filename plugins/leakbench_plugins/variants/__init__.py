"""The built-in variants, one to a file."""
