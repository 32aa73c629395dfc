"""The combination Q-network: Double DQN over a partition of the hand, and then a group of it."""
