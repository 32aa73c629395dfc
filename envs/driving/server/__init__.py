"""The world that a CARLA server holds. `address` and `weather` need no `carla`; the other modules do."""
