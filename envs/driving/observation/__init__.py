"""Observations and video frames, computed from the world's state."""
