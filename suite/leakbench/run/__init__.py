"""Takes one cell from its settings to its result and its verdict."""
