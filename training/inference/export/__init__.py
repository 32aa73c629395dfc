"""Export a policy to a file that runs without manege."""
