"""Curricula in runs: from `algo.curriculum` to its callback, and fitting a switch to a search."""
