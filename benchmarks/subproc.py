"""Steps a second of our SubprocVecEnv beside SB3's, with Roach's 15x192x192 observations and a free simulator."""

import statistics
import time
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common import vec_env as sb3

import manege

N_ENVS = 8
N_STEPS = 200
REPEATS = 5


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


def main() -> None:
    venvs = {
        "SB3's, 8 workers": sb3.SubprocVecEnv([Pictures] * N_ENVS),
        "ours, 8 workers": manege.SubprocVecEnv([Pictures] * N_ENVS),
        "ours, 2 workers": manege.SubprocVecEnv([Pictures] * N_ENVS, workers=2),
    }
    rates: dict[str, list[float]] = {name: [] for name in venvs}
    for _ in range(REPEATS):
        for name, venv in venvs.items():  # in turn, so that a busy moment hits all alike
            venv.reset()
            began = time.perf_counter()
            for _ in range(N_STEPS):
                venv.step(np.zeros((N_ENVS, 2)))
            rates[name].append(N_STEPS * N_ENVS / (time.perf_counter() - began))
    peer = statistics.median(rates["SB3's, 8 workers"])
    for name, venv in venvs.items():
        median, low, high = statistics.median(rates[name]), min(rates[name]), max(rates[name])
        print(f"{name:17} {median:7,.0f} steps/s ({low:,.0f} to {high:,.0f}), {median / peer:.1f} x SB3's")
        venv.close()


if __name__ == "__main__":
    main()
