"""From a plan to environments and a model, and their state for a checkpoint."""
