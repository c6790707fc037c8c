"""Estimates what a run will need, without training or loading any weights."""
