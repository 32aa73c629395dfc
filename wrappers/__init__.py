"""Gymnasium wrappers, and adapters from simulators to Gymnasium environments and SB3 VecEnvs."""
