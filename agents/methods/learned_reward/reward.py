"""What the two adapters ask of a learned reward."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from ...common.batches import Pairs
from ...demos.cloning import check_demonstrations
from ...demos.store import Demonstrations
from .absorbing import EndingOdds, absorbing_steps


class StepReader(NamedTuple):
    """Rows count through the buffer's (position, environment) in C order.

    Observations are tensors as the policy gets them, and actions are in the units of the model's action space.
    """

    n_rows: int
    pairs: Callable[[th.Tensor], Pairs]
    next_observations: Callable[[th.Tensor], Any]


class BaseReward(BaseCallback):
    """A reward that trains on the policy's steps and the demonstrations, whatever buffer holds those steps."""

    model: Any
    needs_next_observations = False

    def __init__(self, model: BaseAlgorithm, demonstrations: Demonstrations, task_reward_weight: float) -> None:
        super().__init__()
        check_demonstrations(model, demonstrations)
        if not 0 <= task_reward_weight <= 1:
            raise ValueError(f"task_reward_weight is {task_reward_weight}. It is a share: give one from 0 to 1.")
        self.model, self.demonstrations, self.task_reward_weight = model, demonstrations, task_reward_weight
        self.ending_odds = EndingOdds(demonstrations, model.env)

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
