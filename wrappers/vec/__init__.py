"""SB3 `VecEnv`s and their wrappers."""
