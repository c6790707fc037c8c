"""Tests the papers' claims against result files."""
