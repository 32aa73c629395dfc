"""Demonstrations: their format on disk, conversion from other formats, and the cloning loss."""
