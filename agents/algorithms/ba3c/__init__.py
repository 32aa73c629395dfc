"""BA3C, the batched advantage actor-critic."""
