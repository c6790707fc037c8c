"""Fixes for the owner's own training code."""
