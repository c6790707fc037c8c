"""Reads a scenario's YAML file and expands it into cells."""
