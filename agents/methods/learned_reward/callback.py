"""The base class of GAIL and AIRL: a callback that trains a reward, and puts it in place of the task's."""

from abc import abstractmethod
from typing import Any

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from ...demos.cloning import check_demonstrations
from ...demos.store import Demonstrations
from .absorbing import EndingOdds, absorbing_steps
from .replay import ReplayAdapter
from .rollout import RolloutAdapter
from .steps import StepReader


def is_off_policy(model: BaseAlgorithm) -> bool:
    return getattr(model, "replay_buffer", None) is not None


class LearnedReward(BaseCallback):
    """A subclass defines the reward. An adapter feeds it to the model, through a rollout buffer or a replay buffer.

    :param task_reward_weight: the share of the task's own reward in the mix.
    :param every: off policy, the environment steps between two gradient steps of the reward.
    :param expert_share: off policy, the share of demonstrated steps in each batch that the model samples.
    """

    model: Any
    needs_next_observations = False

    def __init__(
        self,
        model: BaseAlgorithm,
        demonstrations: Demonstrations,
        task_reward_weight: float,
        every: int,
        expert_share: float,
    ) -> None:
        super().__init__()
        check_demonstrations(model, demonstrations)
        if not 0 <= task_reward_weight <= 1:
            raise ValueError(f"task_reward_weight is {task_reward_weight}. It is a share: give one from 0 to 1.")
        self.model, self.demonstrations, self.task_reward_weight = model, demonstrations, task_reward_weight
        self.ending_odds = EndingOdds(demonstrations, model.env)
        self.adapter = ReplayAdapter(self, every, expert_share) if is_off_policy(model) else RolloutAdapter(self)

    @abstractmethod
    def train_on_rollout(self, steps: StepReader) -> None:
        """Take the gradient steps that follow one rollout."""

    @abstractmethod
    def train_on_replay(self, steps: StepReader, n_batches: int) -> None:
        """Take `n_batches` gradient steps, each on a random batch of the replay buffer."""

    @abstractmethod
    def rewards(
        self, steps: StepReader, rows: np.ndarray, ending_log_odds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the reward of each row, and that of the absorbing state if the row's step led there.

        All arrays are (batch,). `ending_log_odds` are from `EndingOdds`.
        """

    def rewards_with_endings(
        self, steps: StepReader, rows: np.ndarray, ending_log_odds: np.ndarray, is_terminal: np.ndarray
    ) -> np.ndarray:
        """Return the reward of each row. A terminal step also gets the value of the absorbing state after it."""
        rewards, absorbing = self.rewards(steps, rows, ending_log_odds)
        self.logger.record("gail/reward", float(rewards.mean()))
        if is_terminal.any():
            self.logger.record("gail/absorbing_reward", float(absorbing[is_terminal].mean()))
        return rewards + is_terminal * absorbing * absorbing_steps(self.model.gamma)

    def _on_training_start(self) -> None:
        self.adapter.on_training_start()

    def _on_step(self) -> bool:
        self.adapter.on_step(self.locals)
        return True

    def _on_rollout_end(self) -> None:
        self.adapter.on_rollout_end(self.locals)

    def _on_training_end(self) -> None:
        self.adapter.on_training_end()

    def state_dict(self) -> dict[str, Any]:
        return self.adapter.state_dict() | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.adapter.load_state_dict(state)
        state = {"ending_odds": self.ending_odds.state_dict()} | state  # older checkpoints have counted no endings
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        """The objects whose state is saved, by their keys in a checkpoint."""
        return {"ending_odds": self.ending_odds}
