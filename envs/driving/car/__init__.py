"""CARLA's Lincoln MKZs: their parameters, their dynamics, and the replay and fit of logged drives."""
