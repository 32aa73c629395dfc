"""DDPG as first published."""
