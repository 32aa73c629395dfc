"""Adversarial inverse reinforcement learning, with the imitation library's reward network."""
