"""Replacing the rewards of a finished rollout by learned ones."""

from abc import abstractmethod
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from .scaling import RewardScaler


class LearnedReward(BaseCallback):
    """The learned reward and the task's own are each normalised, then mixed by `task_reward_weight`."""

    model: OnPolicyAlgorithm

    def __init__(self, model: OnPolicyAlgorithm, task_reward_weight: float) -> None:
        super().__init__()
        if not 0 <= task_reward_weight <= 1:
            raise ValueError(f"task_reward_weight is {task_reward_weight}. It is a share: give one from 0 to 1.")
        self.task_reward_weight = task_reward_weight
        self.imitation_scaler = RewardScaler(model.n_envs, model.gamma)
        self.task_scaler = RewardScaler(model.n_envs, model.gamma)
        self._task_rewards = np.zeros((model.n_steps, model.n_envs), np.float32)

    @abstractmethod
    def _rollout_rewards(self) -> np.ndarray:
        """Learn from the rollout, and reward it: (n_steps, n_envs)."""

    def _on_step(self) -> bool:
        self._task_rewards[self.model.rollout_buffer.pos] = self.locals["rewards"]
        return True

    def _on_rollout_end(self) -> None:
        buffer, imitation = self.model.rollout_buffer, self._rollout_rewards()
        self.logger.record("gail/reward", float(imitation.mean()))
        # After `_on_step`, SB3 added the value of the final observation to each step that timed out.
        bootstraps = buffer.rewards - self._task_rewards
        buffer.rewards[:] = (
            (1 - self.task_reward_weight) * self.imitation_scaler.scale(imitation, buffer.episode_starts)
            + self.task_reward_weight * self.task_scaler.scale(self._task_rewards, buffer.episode_starts)
            + bootstraps
        )
        buffer.compute_returns_and_advantage(last_values=self.locals["values"], dones=self.locals["dones"])

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {"imitation_scaler": self.imitation_scaler, "task_scaler": self.task_scaler}
