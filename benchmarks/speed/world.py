"""The driving world on one core, with its images and resets, and the expert at the wheel.

highway-env draws images of the same size among as many vehicles. Its step is set to ours: one move of 0.1 s.
"""

import os
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

import manege

from .timing import Row, pair, stepping

N_ENVS, N_VEHICLES, KEEP_ON = 64, 50, 1
TRAFFIC: dict[str, Any] = {"birdview_channels": 15, "signals": True, "vehicles": 70, "walkers": 70}
CAMERAS: dict[str, Any] = {"observations": ["birdview", "cameras", "cmd", "state", "traj", "traj_plot"]}
OTHERS: dict[str, tuple[dict[str, Any], int]] = {  # the keys, and the steps of one repeat
    "driving, empty streets, 48 px": ({}, 200),
    "driving, 70 vehicles and 70 walkers, 15x32x32": (TRAFFIC | {"birdview_size": 32}, 100),
    "driving, the same at 15x192x192": (TRAFFIC | {"birdview_size": 192}, 30),
    "driving, three cameras of 96x54": (CAMERAS, 20),
    "driving, three cameras of 256x144": (CAMERAS | {"camera_width": 256, "camera_height": 144}, 10),
}


def highway(size: int) -> VecEnv:
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
    image = {"type": "GrayscaleObservation", "observation_shape": (size, size), "stack_size": 1, "weights": [1 / 3] * 3}
    config = {"observation": image, "vehicles_count": N_VEHICLES, "simulation_frequency": 10, "policy_frequency": 10}
    return DummyVecEnv([lambda: gym.make("highway_env:highway-v0", config=config)])


def pendulum() -> Any:
    """About the least that a step can cost in plain Python."""
    return stepping(manege.make_vec_env("Pendulum-v1", N_ENVS, seed=0), 200, [0.0])


def compare() -> Iterator[Row]:
    for size in (48, 192):
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, birdview_size=size, vehicles=N_VEHICLES, signals=True)
        both = pair(stepping(venv, 100), stepping(highway(size), 50, KEEP_ON))
        yield Row(f"driving, {N_VEHICLES} vehicles, {size} px", "highway-env", "steps/s", *both)
    for name, (keys, n_steps) in OTHERS.items():
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, **keys)
        yield Row(name, "Pendulum in DummyVecEnv", "steps/s", *pair(stepping(venv, n_steps), pendulum()))
