"""Algorithms, policies and callbacks. They know Gymnasium spaces, and no simulator."""
