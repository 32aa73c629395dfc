"""Self-play against a league of frozen snapshots, for any two-player game."""
