"""The adapter for on-policy algorithms: it replaces the rewards of each finished rollout."""

from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.utils import obs_as_tensor

from ...common import internals
from ...common.batches import Pairs, RolloutReader, flat
from .absorbing import Ending
from .reward import BaseReward, StepReader
from .scaling import RewardScaler


class RolloutAdapter:
    """The learned reward and the task's are each divided by the deviation of their return, and then mixed."""

    def __init__(self, reward: BaseReward) -> None:
        model = reward.model
        if getattr(model, "rollout_buffer", None) is None:
            raise ValueError(
                f"{type(reward).__name__} needs a rollout or replay buffer, which {type(model).__name__} lacks."
            )
        self.reward = reward
        self.scalers = {name: RewardScaler(model.n_envs, model.gamma) for name in ("imitation_scaler", "task_scaler")}
        shape = (model.n_steps, model.n_envs)
        self._given_rewards = np.zeros(shape, np.float32)  # as the model got them, perhaps through VecNormalize
        self._task_rewards = np.zeros(shape, np.float32)  # as the task gave them
        self._endings = np.zeros(shape, np.int8)
        self._next_observations: list[Any] = [None] * model.n_steps  # only if the reward needs them

    def on_training_start(self) -> None:
        pass

    def on_training_end(self) -> None:
        pass

    def on_step(self, step: dict[str, Any]) -> None:
        """`step` holds the local variables of SB3's `collect_rollouts`."""
        model = self.reward.model
        position, normaliser = model.rollout_buffer.pos, model.get_vec_normalize_env()
        self._given_rewards[position] = step["rewards"]
        self._task_rewards[position] = step["rewards"] if normaliser is None else normaliser.get_original_reward()
        self._endings[position] = self.reward.ending_odds.classify(step["dones"], step["infos"])
        if self.reward.needs_next_observations:
            following = self._next_observations[position] = step["new_obs"].copy()
            for env in np.flatnonzero(step["dones"]):
                following[env] = step["infos"][env]["terminal_observation"]

    def on_rollout_end(self, step: dict[str, Any]) -> None:
        model = self.reward.model
        buffer, weight = model.rollout_buffer, self.reward.task_reward_weight
        imitation = self._learned_rewards(model)
        # After `on_step`, SB3 added the value of the final observation to each truncated step.
        bootstraps = buffer.rewards - self._given_rewards
        buffer.rewards[:] = (
            (1 - weight) * self.scalers["imitation_scaler"].scale(imitation, buffer.episode_starts)
            + weight * self.scalers["task_scaler"].scale(self._task_rewards, buffer.episode_starts)
            + bootstraps
        )
        buffer.compute_returns_and_advantage(last_values=_last_values(model, step["dones"]), dones=step["dones"])

    def _learned_rewards(self, model: Any) -> np.ndarray:
        """Train the reward on the rollout, and return the rollout's rewards: (n_steps, n_envs)."""
        reward, endings = self.reward, self._endings.ravel()
        steps = self._steps(model)
        reward.ending_odds.count(endings)
        reward.train_on_rollout(steps)
        log_odds, terminated = reward.ending_odds.log_odds(endings), endings >= Ending.TERMINATED
        rewards = reward.rewards_with_endings(steps, np.arange(len(endings)), log_odds, terminated)
        return rewards.reshape(self._endings.shape)

    def _steps(self, model: Any) -> StepReader:
        reader, following = RolloutReader(model.rollout_buffer, model.device), np.array(self._next_observations)

        def pairs(rows: th.Tensor) -> Pairs:
            observations, actions = reader.pairs(rows)
            if model.policy.squash_output:  # the buffer then holds them scaled to [-1, 1]
                actions = th.as_tensor(model.policy.unscale_action(actions.cpu().numpy()), device=model.device)
            return observations, actions

        return StepReader(self._endings.size, pairs, lambda rows: flat(following)[rows].to(model.device))

    def state_dict(self) -> dict[str, Any]:
        return {name: scaler.state_dict() for name, scaler in self.scalers.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, scaler in self.scalers.items():
            scaler.load_state_dict(state[name])


@th.no_grad()
def _last_values(model: Any, dones: np.ndarray) -> th.Tensor:
    """The values of the observations after the rollout. In sb3-contrib's loops, the local `values` is a step older."""
    observations = obs_as_tensor(internals.last_observation(model), model.device)
    if (memory := internals.last_lstm_states(model)) is None:
        return model.policy.predict_values(observations)
    episode_starts = th.as_tensor(dones, dtype=th.float32, device=model.device)
    return model.policy.predict_values(observations, memory.vf, episode_starts)
