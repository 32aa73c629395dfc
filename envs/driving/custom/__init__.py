"""A user's own reward and observations, which read the whole batch through a read-only state."""
