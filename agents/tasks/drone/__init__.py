"""The drone's dynamics, cost and forecasters."""
