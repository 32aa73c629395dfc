"""The driving world, with its observations and resets, and the expert at the wheel.

The rows with images use one core, and their time includes the expert's. For the object list, the expert's actions are
recorded first, so that only `step` is timed, as for the peers. highway-env has as many vehicles, and draws images of
the same size or gives its kinematics observation. Its step is set to ours: one move of 0.1 s.
"""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

import manege

from .timing import REPEATS, Row, pair, rates, stepping

N_ENVS, N_VEHICLES, KEEP_ON = 64, 50, 1
N_OBJECT_ENVS, OBJECT_STEPS = 256, 100  # the steps of one repeat
WARM_UP_STEPS = 700  # about an episode, after which episodes end at their usual rate
OBJECTS: dict[str, Any] = {"observations": ["objects"], "signals": True, "traffic": "local"}
TRAFFIC: dict[str, Any] = {"birdview_channels": 15, "signals": True, "vehicles": 70, "walkers": 70}
CAMERAS: dict[str, Any] = {"observations": ["birdview", "cameras", "cmd", "state", "traj", "traj_plot"]}
OTHERS: dict[str, tuple[dict[str, Any], int]] = {  # the keys, and the steps of one repeat
    "driving, empty streets, 48 px": ({}, 200),
    "driving, 70 vehicles and 70 walkers, 15x32x32": (TRAFFIC | {"birdview_size": 32}, 100),
    "driving, the same at 15x192x192": (TRAFFIC | {"birdview_size": 192}, 30),
    "driving, three cameras of 96x54": (CAMERAS, 20),
    "driving, three cameras of 256x144": (CAMERAS | {"camera_width": 256, "camera_height": 144}, 10),
}


def highway(observation: dict[str, Any], n_vehicles: int) -> Callable[[], int]:
    os.environ.setdefault("SDL_VIDEODRIVER", "offscreen")
    config = {"observation": observation, "vehicles_count": n_vehicles}
    config |= {"simulation_frequency": 10, "policy_frequency": 10}
    return stepping(DummyVecEnv([lambda: gym.make("highway_env:highway-v0", config=config)]), 50, KEEP_ON)


def pendulum(n_envs: int = N_ENVS) -> Callable[[], int]:
    """About the least that a step can cost in plain Python."""
    return stepping(manege.make_vec_env("Pendulum-v1", n_envs, seed=0), 12_800 // n_envs, [0.0])


def record_drives(n_steps: int) -> tuple[dict[str, Any], list[np.ndarray], int]:
    """Return a state among objects, the expert's actions from it on, and the mean number of other vehicles."""
    venv: Any = manege.make_vec_env("carla", N_OBJECT_ENVS, seed=0, **OBJECTS)
    stepping(venv, WARM_UP_STEPS)()
    state, actions, counts = venv.state_dict(), [], []
    for _ in range(n_steps):
        actions.append(venv.simulator.expert_action())
        venv.step(actions[-1])
        counts.append(venv.simulator.world.actors.is_vehicle[:, 1:].sum(axis=1).mean())
    return state, actions, round(np.mean(counts))


def replaying(state: dict[str, Any], actions: list[np.ndarray], threads: int) -> Callable[[], int]:
    venv: Any = manege.make_vec_env("carla", N_OBJECT_ENVS, seed=0, threads=threads, **OBJECTS)
    venv.reset()
    venv.load_state_dict(state)
    remaining = iter(actions)

    def work() -> int:
        for action in islice(remaining, OBJECT_STEPS):
            venv.step(action)
        return OBJECT_STEPS * N_OBJECT_ENVS

    return work


def compare_objects() -> Iterator[Row]:
    state, actions, n_vehicles = record_drives((1 + REPEATS) * OBJECT_STEPS)
    ours = [replaying(state, actions, threads) for threads in (1, 2)]
    one, two, swings, highways = rates(*ours, pendulum(N_OBJECT_ENVS), highway({"type": "Kinematics"}, n_vehicles))
    name = f"driving, objects, local traffic, {N_OBJECT_ENVS} environments"
    yield Row(f"{name}, one thread", "Pendulum in DummyVecEnv", "steps/s", one, swings)
    yield Row(f"{name}, two threads", "Pendulum in DummyVecEnv", "steps/s", two, swings)
    yield Row(f"{name}, two threads", f"highway-env, kinematics, {n_vehicles} vehicles", "steps/s", two, highways)
    yield Row(f"{name}, two threads", "one thread", "steps/s", two, one)


def compare_images() -> Iterator[Row]:
    for size in (48, 192):
        keys: dict[str, Any] = {"birdview_size": size, "vehicles": N_VEHICLES, "signals": True}
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, threads=1, **keys)
        image = {"observation_shape": (size, size), "stack_size": 1, "weights": [1 / 3] * 3}
        both = pair(stepping(venv, 100), highway({"type": "GrayscaleObservation"} | image, N_VEHICLES))
        yield Row(f"driving, {N_VEHICLES} vehicles, {size} px", "highway-env", "steps/s", *both)
    for name, (keys, n_steps) in OTHERS.items():
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, threads=1, **keys)
        yield Row(name, "Pendulum in DummyVecEnv", "steps/s", *pair(stepping(venv, n_steps), pendulum()))


def compare() -> Iterator[Row]:
    yield from compare_objects()
    yield from compare_images()
