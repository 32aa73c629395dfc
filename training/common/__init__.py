"""Utilities for all of `training/`: errors, console output, signals, seeds and devices."""
