"""What a planner has to be told: how its actions move the state, what that costs, and what is about to happen."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from torch import Tensor, nn


class Forecast(NamedTuple):
    """A row for each environment."""

    state: Tensor  # (n, state) where every candidate starts
    targets: Tensor  # (n, horizon, any) what each step's cost is told, such as where a thrown object will be
    features: Tensor  # (n, any) for a learned sampler


class Forecaster(nn.Module):
    """This one takes the observation for the state, and foresees nothing.

    One that learns has parameters and `losses`. One that remembers returns a memory, (n, any), and is given it back: as
    None in the first call, and with zeros in the rows of episodes that have just begun.
    """

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__()

    def forward(self, observations: Any, horizon: int, memory: Tensor | None) -> tuple[Forecast, Tensor | None]:
        if isinstance(observations, dict):
            raise ValueError("observations with keys need a forecaster that makes a state of them.")
        state = observations.reshape(len(observations), -1).float()
        return Forecast(state, state.new_zeros(len(state), horizon, 0), state.new_zeros(len(state), 0)), None

    def losses(self, observations: Any, labels: Tensor) -> dict[str, Tensor]:
        """Numbers to log, of which "loss" is minimised. `labels` are from the environment's `labels()`."""
        raise NotImplementedError(f"{type(self).__name__} has parameters, so it needs losses(observations, labels).")


class ControlProblem(nn.Module, ABC):
    """States, actions and targets come as (n_envs, n_candidates, size). Actions are in the environment's units."""

    forecaster_class: type[Forecaster] = Forecaster

    def __init__(self, action_space: spaces.Box) -> None:
        super().__init__()
        self.planned_space = action_space  # a subclass may plan a part of the action, and fill in the rest in `act`

    @abstractmethod
    def dynamics(self, states: Tensor, actions: Tensor) -> Tensor:
        """The states one step later."""

    @abstractmethod
    def cost(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """(n_envs, n_candidates), of taking these actions and so arriving in these states."""

    def describe(self, states: Tensor, targets: Tensor) -> Tensor:
        """What a learned sampler sees of each candidate, best in numbers of about 1."""
        return th.cat([states, targets], dim=-1)

    def act(self, planned: Tensor, forecast: Forecast) -> Tensor:
        """The environment's actions, given the first of each plan: (n_envs, size)."""
        return planned

    def illustrate(self, picture: np.ndarray, targets: np.ndarray, states: np.ndarray) -> np.ndarray:
        """A video's frame, with one environment's forecast and plan: both (horizon, size)."""
        return picture
