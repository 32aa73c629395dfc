"""The world that a CARLA server holds. Only `connection`, and the modules that use it, import `carla`."""
