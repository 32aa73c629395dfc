"""Generative adversarial imitation learning, for on-policy and off-policy algorithms."""
