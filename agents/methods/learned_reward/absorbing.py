"""The absorbing state that follows a terminated episode (Kostrikov et al. 2019, arXiv:1809.02925).

RL gives that state a reward of 0. With a learned reward that is always positive this pays the policy for staying
alive, and with a negative one for dying. So the state is rewarded like any other, by the odds that it is the expert's.
"""

import math
from enum import IntEnum
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...common import ranks
from ...demos.endings import expert_endings
from ...demos.store import Demonstrations

MAX_HORIZON = 1000.0  # steps; keeps the absorbing state's value finite when gamma is 1


class Ending(IntEnum):
    """How a step ended its episode. Checkpoints hold these numbers."""

    NONE = 0
    TRUNCATED = 1
    TERMINATED = 2
    ACCIDENT = 3  # terminated in a failure that is not to be imitated


def absorbing_steps(gamma: float) -> float:
    """gamma + gamma^2 + ...: the discounted time spent in the absorbing state, seen from an episode's last step."""
    return gamma / max(1 - gamma, 1 / MAX_HORIZON)


class EndingOdds:
    """The log-odds that an ending is the expert's: the log of the ratio of the two sides' endings per step.

    That is the optimal discriminator's logit for the absorbing state. It is counted and not learned, because a few
    demonstrations hold too few endings to train on.
    """

    def __init__(self, demonstrations: Demonstrations, venv: VecEnv | None) -> None:
        self.expert = expert_endings(demonstrations, venv)
        self.memory_steps = len(demonstrations)
        n_endings = (self.expert.terminated + self.expert.unknown) * len(demonstrations.episodes)
        self.expert_rate = n_endings / len(demonstrations)
        self.recent = np.zeros(2)  # the policy's endings and steps, which fade over `memory_steps`

    def classify(self, dones: np.ndarray, infos: list[dict[str, Any]]) -> np.ndarray:
        """Return the `Ending` of each environment's step."""
        endings = np.full(len(dones), Ending.NONE, np.int8)
        for env in np.flatnonzero(dones):
            if infos[env].get("TimeLimit.truncated", False):
                endings[env] = Ending.TRUNCATED
            else:
                endings[env] = Ending.ACCIDENT if self.expert.is_accident(infos[env]) else Ending.TERMINATED
        return endings

    def count(self, endings: np.ndarray) -> None:
        """Take in the `Ending` of each of the policy's new steps."""
        # If the expert's count may include truncations, so must the policy's.
        counted = endings >= (Ending.TRUNCATED if self.expert.unknown else Ending.TERMINATED)
        counts = ranks.all_reduce([counted.sum(), counted.size])
        self.recent = self.recent * math.exp(-counts[1] / self.memory_steps) + counts

    def log_odds(self, endings: np.ndarray) -> np.ndarray:
        """Return the log-odds of each termination, and -inf for accidents and for all other steps."""
        log_odds = np.full(endings.shape, -np.inf, np.float32)
        n_endings, n_steps = self.recent
        if self.expert_rate and n_steps:
            # A replay buffer still holds endings that have faded from the count.
            log_odds[endings == Ending.TERMINATED] = math.log(self.expert_rate * n_steps / max(n_endings, 1))
        return log_odds

    def state_dict(self) -> dict[str, Any]:
        return {"recent": self.recent.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.recent = state["recent"].copy()
