"""The parts of the canary goal."""
