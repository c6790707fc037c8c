"""The searches behind `beam` and `auto`."""
