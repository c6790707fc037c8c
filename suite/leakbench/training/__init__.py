"""Fine-tunes victims."""
