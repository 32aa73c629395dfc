"""The embedded world's vehicles, walkers and lights."""
