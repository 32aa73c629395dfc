"""Rewards, infractions, and the leaderboard's scores."""
