"""Self-play: a league of frozen snapshots, for any game for two."""
