"""wandb as a mirror of the run folder. Its client runs in helper processes, so it can never hold up training."""
