"""Checks result files that someone else made. Nothing in them is trusted."""
