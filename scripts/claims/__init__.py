"""A paper's claims, tested against result files."""
