"""From prompts and checkpoints to token ids and engines."""
