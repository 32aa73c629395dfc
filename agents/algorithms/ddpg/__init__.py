"""DDPG as first published, and with a normalised critic."""
