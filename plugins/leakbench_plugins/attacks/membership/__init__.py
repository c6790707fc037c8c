"""Holds the helpers that the membership tests share."""
