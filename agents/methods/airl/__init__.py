"""Adversarial inverse reinforcement learning, from the imitation library."""
