"""What the membership tests share."""
