"""What the searching attacks share."""
