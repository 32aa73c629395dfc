"""Mirror a run folder to wandb. The wandb client runs in helper processes, so it cannot stall training."""
