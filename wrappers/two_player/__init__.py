"""Two-player games as single-agent tasks: an opponent takes the other seat."""
