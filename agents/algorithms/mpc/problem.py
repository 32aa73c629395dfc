"""The interfaces that a user implements for MPC: dynamics, a cost, and a forecaster."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from torch import Tensor, nn


class Forecast(NamedTuple):
    """A forecaster's output, with a row for each environment."""

    state: Tensor  # (n, state) the state from which every candidate starts
    targets: Tensor  # (n, horizon, any) passed to each step's cost, such as where a thrown object will be
    features: Tensor  # (n, any) extra inputs for a learned sampler


class Forecaster(nn.Module):
    """Turns observations into a `Forecast`. This base class uses the observation as the state, and has no targets.

    A trainable subclass has parameters and `losses`. A recurrent one returns a memory, (n, any), which the next call
    receives. The memory is None in the first call, and zero in the rows of episodes that have just begun.
    """

    def __init__(self, observation_space: spaces.Space) -> None:
        super().__init__()

    def forward(self, observations: Any, horizon: int, memory: Tensor | None) -> tuple[Forecast, Tensor | None]:
        """The forecast for the next `horizon` steps, and the new memory or None."""
        if isinstance(observations, dict):
            raise ValueError("observations with keys need a forecaster that makes a state of them.")
        state = observations.reshape(len(observations), -1).float()
        return Forecast(state, state.new_zeros(len(state), horizon, 0), state.new_zeros(len(state), 0)), None

    def losses(self, observations: Any, labels: Tensor) -> dict[str, Tensor]:
        """Scalars to log, of which "loss" is minimised. `labels` come from the environment's `labels()`."""
        raise NotImplementedError(f"{type(self).__name__} has parameters, so it needs losses(observations, labels).")


class ControlProblem(nn.Module, ABC):
    """The dynamics and the cost that MPC plans with.

    States, actions and targets come as (n_envs, n_candidates, size). Actions are in the environment's units.
    """

    forecaster_class: type[Forecaster] = Forecaster
    n_steps_beyond = 0  # the steps after the horizon for which `cost_to_go` needs targets

    def __init__(self, action_space: spaces.Box) -> None:
        super().__init__()
        self.planned_space = action_space  # a subclass may plan a part of the action, and fill in the rest in `act`

    @abstractmethod
    def dynamics(self, states: Tensor, actions: Tensor) -> Tensor:
        """The states one step later."""

    @abstractmethod
    def cost(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        """The (n_envs, n_candidates) costs of taking `actions` and arriving in `states`."""

    def accumulate(self, total: Tensor, costs: Tensor) -> Tensor:
        """The candidates' costs so far, after one more step's. By default, their sum."""
        return total.add_(costs)

    def cost_to_go(self, states: list[Tensor], targets: Tensor) -> Tensor:
        """The (n_envs, n_candidates) costs of what follows the horizon, which are added to the steps'. By default 0.

        :param states: the candidates' states after each step of the horizon.
        :param targets: (n_envs, horizon + n_steps_beyond, any), for all candidates alike.
        """
        return states[-1].new_zeros(states[-1].shape[:2])

    def describe(self, states: Tensor, targets: Tensor) -> Tensor:
        """A learned sampler's inputs for each candidate. Scale them to about 1."""
        return th.cat([states, targets], dim=-1)

    def act(self, planned: Tensor, forecast: Forecast) -> Tensor:
        """The environment's actions, given the first action of each plan: (n_envs, size)."""
        return planned

    def illustrate(self, picture: np.ndarray, targets: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Draw one environment's forecast and plan, each with a row for every step, on a video frame."""
        return picture
