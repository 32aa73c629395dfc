"""The command that fits a curriculum's switching network to the runs of a search."""
