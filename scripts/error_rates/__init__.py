"""Measures how often the audit misses a leak or raises a false alarm, on models whose label is proved."""
