"""From a simulator to a Gymnasium environment or an SB3 VecEnv."""
