"""Batched decoding and scoring of token ids. Importing this package imports no torch."""
