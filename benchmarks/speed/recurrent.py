"""The time of one update of our RecurrentPPO beside sb3-contrib's, with the same network and rollout, on one core."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
from stable_baselines3.common.env_util import make_vec_env

import manege

from .timing import REPEATS, Row, seconds

CASES: dict[str, dict[str, Any]] = {
    "football-paris's sizes": {"n_envs": 24, "n_steps": 240, "batch_size": 960, "chunk_length": 30},
    "sb3-contrib's defaults": {"n_envs": 8, "n_steps": 128, "batch_size": 128, "chunk_length": None},
}


class Noise(gym.Env):
    """The spaces of Google Research Football, and episodes about as long as its academy's."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (115,)), gym.spaces.Discrete(19)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.steps_left = self.np_random.integers(30, 200)
        return self.step(0)[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.steps_left -= 1
        return self.np_random.random(115, np.float32), self.np_random.random(), self.steps_left == 0, False, {}


def compare() -> Iterator[Row]:
    for name, case in CASES.items():
        keywords = {"n_steps": case["n_steps"], "batch_size": case["batch_size"], "n_epochs": 1, "seed": 0}
        models = [
            kind("MlpLstmPolicy", make_vec_env(Noise, case["n_envs"]), device="cpu", **keywords | own).learn(1)
            for kind, own in (
                (manege.RecurrentPPO, {"chunk_length": case["chunk_length"]}),
                (sb3_contrib.RecurrentPPO, {}),
            )
        ]
        ours, theirs = map(list, zip(*([seconds(model.train) for model in models] for _ in range(REPEATS))))
        yield Row(f"an epoch of `recurrent_ppo`, {name}", "sb3-contrib's", "s", ours, theirs, more_is_better=False)
