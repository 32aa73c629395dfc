"""PPO as Roach and hGAIL use it."""
