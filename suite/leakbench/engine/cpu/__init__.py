"""Packed weights and compiled kernels that make the shared path fast on a processor."""
