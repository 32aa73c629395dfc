"""Loading a trained policy, acting with it and exporting it."""
