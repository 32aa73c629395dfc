"""The absorbing state that follows a terminated episode (Kostrikov et al. 2019, arXiv:1809.02925).

RL gives that state a reward of 0. Beside a learned reward that is always positive this pays for staying alive, and
beside a negative one for dying. So it is rewarded like any other state, by the odds that it is the expert's.
"""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...common import ranks
from ...demos.endings import expert_endings
from ...demos.store import Demonstrations

MAX_HORIZON = 1000.0  # steps; keeps the state's value finite when gamma is 1


def absorbing_steps(gamma: float) -> float:
    """gamma + gamma^2 + ...: the discounted time spent in the absorbing state, seen from an episode's last step."""
    return gamma / max(1 - gamma, 1 / MAX_HORIZON)


class EndingOdds:
    """Log-odds that an ending is the expert's, from how often each side's episodes end for every step played.

    That is the optimal discriminator's logit for the absorbing state. It is counted and not learned, because a few
    demonstrations hold too few endings to train on.
    """

    def __init__(self, demonstrations: Demonstrations, venv: VecEnv | None, shape: tuple[int, int]) -> None:
        self.expert = expert_endings(demonstrations, venv)
        self.memory_steps = len(demonstrations)
        n_endings = (self.expert.terminated + self.expert.unknown) * len(demonstrations.episodes)
        self.expert_rate = n_endings / len(demonstrations)
        self.recent = np.zeros(2)  # the policy's endings and steps, fading over `memory_steps`
        self._counted, self._imitable = np.zeros(shape, bool), np.zeros(shape, bool)  # (n_steps, n_envs)

    def note_step(self, position: int, dones: np.ndarray, infos: list[dict[str, Any]]) -> None:
        self._counted[position] = self._imitable[position] = False
        for env in np.flatnonzero(dones):
            terminated = not infos[env].get("TimeLimit.truncated", False)
            # If the expert's count may include time-outs, so must the policy's.
            self._counted[position, env] = terminated or self.expert.unknown > 0
            self._imitable[position, env] = terminated and not self.expert.is_accident(infos[env])

    def of_rollout(self) -> np.ndarray:
        """(n_steps, n_envs), once a rollout. It is -inf wherever the expert would not have ended."""
        counts = ranks.all_reduce([self._counted.sum(), self._counted.size])
        self.recent = self.recent * math.exp(-counts[1] / self.memory_steps) + counts
        log_odds = np.full(self._counted.shape, -np.inf, np.float32)
        if self.expert_rate and self._imitable.any():
            log_odds[self._imitable] = math.log(self.expert_rate * self.recent[1] / self.recent[0])
        return log_odds

    def state_dict(self) -> dict[str, Any]:
        return {"recent": self.recent.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent = state["recent"].copy()
