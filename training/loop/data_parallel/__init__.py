"""One run on several processes or machines, as `torchrun` starts them."""
