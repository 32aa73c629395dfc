"""Scaling rewards by the standard deviation of their discounted return, as VecNormalize does."""

import copy
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd

from ...common import ranks


class RewardScaler:
    def __init__(self, n_envs: int, gamma: float) -> None:
        self.gamma = gamma
        self.returns = np.zeros(n_envs)
        self.moments = RunningMeanStd()
        ranks.pool_moments(self.moments)

    def scale(self, rewards: np.ndarray, episode_starts: np.ndarray) -> np.ndarray:
        """Divide by the running deviation of the discounted return. Both arrays are (n_steps, n_envs)."""
        returns = np.empty(rewards.shape)
        for step, (reward, starts) in enumerate(zip(rewards, episode_starts)):
            returns[step] = self.returns = self.returns * self.gamma * (1 - starts) + reward
        self.moments.update(returns.ravel())
        return rewards / np.sqrt(self.moments.var + 1e-8)

    def state_dict(self) -> dict[str, Any]:
        return copy.deepcopy({"returns": self.returns, "moments": vars(self.moments)})

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.returns = state["returns"].copy()
        vars(self.moments).update(copy.deepcopy(state["moments"]))
