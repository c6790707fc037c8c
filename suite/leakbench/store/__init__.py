"""The home folder and the caches: all that outlives a cell."""
