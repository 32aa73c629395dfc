"""RL algorithms, a folder each. A folder's `spec.py` imports nothing heavy."""
