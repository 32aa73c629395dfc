"""Torch code that belongs to one task."""
