"""The two commands. Heavy packages are imported only after the flags are read."""
