"""Simulators and their tasks. Nothing here knows of torch or SB3."""
