"""What several algorithms and methods share."""
