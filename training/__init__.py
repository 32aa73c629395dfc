"""What joins simulators to agents: settings, runs, evaluation and the command line."""
