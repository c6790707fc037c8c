"""The parts of the victim `endpoint`."""
