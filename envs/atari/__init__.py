"""Atari games, in the Arcade Learning Environment."""
