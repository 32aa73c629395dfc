"""The embedded world: a driving simulator, compiled with numba, that needs no CARLA server."""
