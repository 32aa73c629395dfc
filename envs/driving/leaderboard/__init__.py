"""CARLA's leaderboard: its route files and its scores."""
