"""The time of one update of our RecurrentPPO beside sb3-contrib's, with the same network and rollout, on one core."""

import statistics
import time
from typing import Any

import gymnasium as gym
import numpy as np
import sb3_contrib
import torch as th
from stable_baselines3.common.env_util import make_vec_env

import manege

REPEATS = 5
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


def update_s(model: sb3_contrib.RecurrentPPO) -> float:
    began = time.perf_counter()
    model.train()
    return time.perf_counter() - began


def main() -> None:
    th.set_num_threads(1)
    for name, case in CASES.items():
        keywords = {"n_steps": case["n_steps"], "batch_size": case["batch_size"], "n_epochs": 1, "seed": 0}
        models = [
            kind("MlpLstmPolicy", make_vec_env(Noise, case["n_envs"]), device="cpu", **keywords | own).learn(1)
            for kind, own in (
                (sb3_contrib.RecurrentPPO, {}),
                (manege.RecurrentPPO, {"chunk_length": case["chunk_length"]}),
            )
        ]
        theirs, ours = zip(*([update_s(model) for model in models] for _ in range(REPEATS)))
        each = (f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})" for times in (theirs, ours))
        ratio = statistics.median(ours) / statistics.median(theirs)
        print("{}, an epoch: the peer {}, ours {}; {:.2f} of the peer's".format(name, *each, ratio))


if __name__ == "__main__":
    main()
