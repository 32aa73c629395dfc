"""Recurrent PPO with action masks and conditional heads, trained on chunks of a fixed length."""
