"""Route following: one task, read from a world state that any world can fill."""
