"""manege."""
