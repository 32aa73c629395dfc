"""The driving task. Routes, observations, scoring and the expert read a `World`: the embedded one, or CARLA's."""
