"""Generative adversarial imitation, as a callback for on-policy algorithms."""
