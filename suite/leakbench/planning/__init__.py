"""Looks ahead at a run, without training or loading any weights."""
