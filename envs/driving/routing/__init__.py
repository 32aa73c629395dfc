"""Routes through a town: planned, sampled, or read from a leaderboard's file."""
