"""Policies in forms that need no manege to run."""
