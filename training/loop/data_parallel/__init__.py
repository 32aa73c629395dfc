"""Data parallel training: one run on several processes or machines, started by `torchrun`."""
