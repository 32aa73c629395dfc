"""Steps a second of our SubprocVecEnv beside SB3's, with Roach's 15x192x192 observations and a free simulator."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common import vec_env as sb3

import manege

from .timing import Row, rates, stepping

N_ENVS = 8
N_STEPS = 100


class Pictures(gym.Env):
    observation_space = gym.spaces.Box(0, 255, (15, 192, 192), np.uint8)
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.steps, self.picture = 0, np.ones((15, 192, 192), np.uint8)
        return self.picture, {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.steps += 1
        self.picture[0, 0, 0] = self.steps % 256
        return self.picture, 0.0, False, self.steps >= 500, {}


def compare() -> Iterator[Row]:
    venvs = [manege.SubprocVecEnv([Pictures] * N_ENVS, workers=workers) for workers in (2, N_ENVS)]
    peer = sb3.SubprocVecEnv([Pictures] * N_ENVS)
    *ours, theirs = rates(*(stepping(venv, N_STEPS, [0.0, 0.0]) for venv in (*venvs, peer)))
    for venv in (*venvs, peer):
        venv.close()
    for each, name in zip(ours, ("core", "environment")):
        yield Row(f"workers, one for each {name}", "SB3's SubprocVecEnv", "steps/s", each, theirs)
