"""The world on a CARLA server, reached through the `carla` package."""
