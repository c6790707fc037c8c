"""The home folder and the caches, which hold everything that outlives a cell."""
