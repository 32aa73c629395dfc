"""Steps a second of the driving world on one core, birdview and resets included, with the expert at the wheel.

The peer is Gymnasium's Pendulum under SB3's DummyVecEnv: about the least that a step can cost in plain Python.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

import manege

N_ENVS = 64
REPEATS = 5
TRAFFIC: dict[str, Any] = {"birdview_channels": 15, "signals": True, "vehicles": 70, "walkers": 70}
CAMERAS = ["birdview", "cameras", "cmd", "state", "traj", "traj_plot"]


def steps_per_second(venv: VecEnv, act: Callable[[], np.ndarray], n_steps: int) -> list[float]:
    venv.reset()
    venv.step(act())  # compiles
    rates = []
    for _ in range(REPEATS):
        began = time.perf_counter()
        for _ in range(n_steps):
            venv.step(act())
        rates.append(n_steps * venv.num_envs / (time.perf_counter() - began))
    return rates


def print_rates(rows: dict[str, list[float]]) -> None:
    peer = statistics.median(rows["Pendulum (peer)"])
    for name, rates in rows.items():
        median = statistics.median(rates)
        print(
            f"{name:18} {median:8,.0f} steps/s ({min(rates):,.0f} to {max(rates):,.0f}), {median / peer:.2f} x the peer"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--town", default="train")
    town = parser.parse_args().town

    pendulum = manege.make_vec_env("Pendulum-v1", N_ENVS, seed=0)
    rows = {"Pendulum (peer)": steps_per_second(pendulum, lambda: np.zeros((N_ENVS, 1)), 200)}
    for size in (48, 192):
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, town=town, birdview_size=size)
        rows[f"embedded, {size} px"] = steps_per_second(venv, venv.get_attr("expert_action")[0], 400)
    for size in (32, 192):
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, town=town, birdview_size=size, **TRAFFIC)
        rows[f"traffic, {size} px"] = steps_per_second(venv, venv.get_attr("expert_action")[0], 200)
    for width, height in ((96, 54), (256, 144)):
        keys: dict[str, Any] = {"observations": CAMERAS, "camera_width": width, "camera_height": height}
        venv = manege.make_vec_env("carla", N_ENVS, seed=0, town=town, **keys)
        rows[f"cameras, {width}x{height}"] = steps_per_second(venv, venv.get_attr("expert_action")[0], 40)
    print_rates(rows)


if __name__ == "__main__":
    main()
