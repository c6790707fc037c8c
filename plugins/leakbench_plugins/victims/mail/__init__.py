"""The parts of the prompt-tuned mail service, and of its domain."""
