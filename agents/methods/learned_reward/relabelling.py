"""Replacing the rewards of a finished rollout by learned ones."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import obs_as_tensor

from ...demos.cloning import check_demonstrations
from ...demos.store import Demonstrations
from .absorbing import EndingOdds, absorbing_steps
from .scaling import RewardScaler


class LearnedReward(BaseCallback):
    """The learned reward and the task's own are each normalised, then mixed by `task_reward_weight`.

    The last step of a terminated episode also gets the learned value of the absorbing state that follows it.
    """

    model: OnPolicyAlgorithm

    def __init__(self, model: OnPolicyAlgorithm, demonstrations: Demonstrations, task_reward_weight: float) -> None:
        super().__init__()
        check_demonstrations(model, demonstrations)
        if not 0 <= task_reward_weight <= 1:
            raise ValueError(f"task_reward_weight is {task_reward_weight}. It is a share: give one from 0 to 1.")
        self.demonstrations, self.task_reward_weight = demonstrations, task_reward_weight
        self.imitation_scaler = RewardScaler(model.n_envs, model.gamma)
        self.task_scaler = RewardScaler(model.n_envs, model.gamma)
        shape = (model.n_steps, model.n_envs)
        self.ending_odds = EndingOdds(demonstrations, model.env, shape)
        self._given_rewards = np.zeros(shape, np.float32)  # as the model got them, perhaps through VecNormalize
        self._task_rewards = np.zeros(shape, np.float32)  # as the task gave them
        self._terminated = np.zeros(shape, bool)

    @abstractmethod
    def _rollout_rewards(self, ending_log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Learn from the rollout. Return each step's reward, and that of the absorbing state if the step led there.

        All three arrays are (n_steps, n_envs). See `EndingOdds` for the argument.
        """

    def _on_step(self) -> bool:
        position, dones, infos = self.model.rollout_buffer.pos, self.locals["dones"], self.locals["infos"]
        normaliser, given = self.model.get_vec_normalize_env(), self.locals["rewards"]
        self._given_rewards[position] = given
        self._task_rewards[position] = given if normaliser is None else normaliser.get_original_reward()
        self._terminated[position] = False
        for env in np.flatnonzero(dones):
            self._terminated[position, env] = not infos[env].get("TimeLimit.truncated", False)
        self.ending_odds.note_step(position, dones, infos)
        return True

    def _on_rollout_end(self) -> None:
        buffer = self.model.rollout_buffer
        imitation, absorbing = self._rollout_rewards(self.ending_odds.of_rollout())
        self.logger.record("gail/reward", float(imitation.mean()))
        if self._terminated.any():
            self.logger.record("gail/absorbing_reward", float(absorbing[self._terminated].mean()))
        imitation = imitation + self._terminated * absorbing * absorbing_steps(buffer.gamma)
        # After `_on_step`, SB3 added the value of the final observation to each step that timed out.
        bootstraps = buffer.rewards - self._given_rewards
        buffer.rewards[:] = (
            (1 - self.task_reward_weight) * self.imitation_scaler.scale(imitation, buffer.episode_starts)
            + self.task_reward_weight * self.task_scaler.scale(self._task_rewards, buffer.episode_starts)
            + bootstraps
        )
        buffer.compute_returns_and_advantage(last_values=self._last_values(), dones=self.locals["dones"])

    @th.no_grad()
    def _last_values(self) -> th.Tensor:
        """Of the observations after the rollout. In sb3-contrib's loops, `locals["values"]` is of the step before."""
        model: Any = self.model
        observations = obs_as_tensor(model._last_obs, model.device)
        if (memory := getattr(model, "_last_lstm_states", None)) is None:
            return model.policy.predict_values(observations)
        episode_starts = th.as_tensor(self.locals["dones"], dtype=th.float32, device=model.device)
        return model.policy.predict_values(observations, memory.vf, episode_starts)

    def state_dict(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        state = {"ending_odds": self.ending_odds.state_dict()} | state  # older checkpoints have counted no endings
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        return {
            "imitation_scaler": self.imitation_scaler,
            "task_scaler": self.task_scaler,
            "ending_odds": self.ending_odds,
        }
