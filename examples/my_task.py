"""Your own environment and algorithm, in your own file. From this folder:

    manege-train --algo my_task:CautiousSAC --env my_task:Dock-v0 --set algo.caution=0.5 env.length=2

Prints: Docked in ...
"""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3 import SAC

import manege


class Dock(gym.Env):
    """Push a puck along a line until it is at zero."""

    def __init__(self, length: float = 1.0) -> None:  # its keywords are the env.* keys
        self.observation_space = gym.spaces.Box(-length, length, (1,))
        self.action_space = gym.spaces.Box(-1, 1, (1,))
        self.length, self.position = length, 0.0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-self.length, self.length)
        return np.array([self.position], np.float32), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        self.position = float(np.clip(self.position + 0.2 * action[0], -self.length, self.length))
        docked = abs(self.position) < 0.1
        return np.array([self.position], np.float32), -abs(self.position), docked, False, {"is_success": docked}

    def expert_action(self) -> np.ndarray:  # optional: gives you `evaluate.py expert`, and demonstrations
        return np.clip([-5 * self.position], -1, 1).astype(np.float32)

    def state_dict(self) -> dict[str, Any]:  # optional, with the next: makes resuming exact
        return {"position": self.position, "generator": self.np_random.bit_generator.state}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.position, self.np_random.bit_generator.state = state["position"], state["generator"]


class CautiousSAC(SAC):
    """SAC that takes only a share of its gradient steps."""

    def __init__(self, *args: Any, caution: float = 0.0, **kwargs: Any) -> None:  # its keywords are the algo.* keys
        super().__init__(*args, **kwargs)
        self.caution = caution

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if np.random.random() >= self.caution:
            super().train(gradient_steps, batch_size)


if __name__ == "__main__":
    changes = {"run.steps": 600, "algo.caution": 0.5, "algo.learning_rate": 3e-3, "algo.policy_kwargs.net_arch": [32]}
    run = manege.run_training("my_task:CautiousSAC", "my_task:Dock-v0", changes=changes)
    print(f"Docked in {manege.run_evaluation(run)['summary']['success']['mean']:.0%} of the test episodes")
else:
    gym.register("Dock-v0", "my_task:Dock", max_episode_steps=20)
