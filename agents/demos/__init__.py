"""Demonstrations: their store, and what fills it."""
