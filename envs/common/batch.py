"""The interface of a simulator that steps many environments at once."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces


class Outcome(NamedTuple):
    """What one step gave each environment. The caller owns the arrays, all (n_envs,)."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray

    @classmethod
    def empty(cls, n_envs: int) -> "Outcome":
        return cls(np.zeros(n_envs, np.float32), np.zeros(n_envs, np.bool_), np.zeros(n_envs, np.bool_))


class SimulatorLost(ConnectionError):
    """A simulator in another process has crashed or frozen. The worker that raises this is started again."""


class SimulatorGone(Exception):
    """A simulator that it is no use to try again. The worker that raises this is not started again."""


class BatchSimulator(ABC):
    """`n_envs` independent environments. None restarts by itself: the caller resets those that ended.

    Each has its own random generator, so a seed gives the same episode in a batch of any size.
    """

    n_envs: int
    observation_space: spaces.Dict
    action_space: spaces.Space
    steps_per_second: int
    slow_motion: int = 1  # videos take so many times as long as what they show
    n_fixed_episodes: int | None = None  # of a benchmark that it plays: the seed k gives episode k, modulo this
    remark: str = ""  # what a reader of its results should know

    @abstractmethod
    def reset(self, index: int, seed: int | None = None, options: dict | None = None) -> dict[str, Any] | None:
        """Start an episode in one environment. With no seed, its generator goes on.

        `options` and the result, if any, are the options and the `info` of Gymnasium's `reset`.
        """

    @abstractmethod
    def step(self, actions: np.ndarray, outcome: Outcome) -> None:
        """Advance every environment by one step."""

    @abstractmethod
    def observe(self, indices: np.ndarray, out: dict[str, np.ndarray]) -> None:
        """Write the observations of these environments into their rows of `out`."""

    @abstractmethod
    def final_info(self, index: int) -> dict[str, Any]:
        """The `info` of an episode that has just ended. Evaluation reports what is under "measures"."""

    @abstractmethod
    def expert_action(self) -> np.ndarray:
        """What the built-in expert would do now, a row for each environment."""

    def labels(self) -> np.ndarray | None:
        """The truth that a forecaster learns to tell from the present observation, a row for each environment."""
        return None

    @abstractmethod
    def render(self, index: int) -> np.ndarray:
        """A picture for people: uint8 (height, width, 3)."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any] | None:
        """A copy of all that the future depends on, generators included, as arrays and plain values; None if a part of
        that is out of reach.
        """

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    def close(self) -> None:  # noqa: B027 (most simulators hold nothing to release)
        """Release what the simulator holds outside this process."""

    def empty_observations(self) -> dict[str, np.ndarray]:
        """Buffers for `observe`."""
        return {
            key: np.zeros((self.n_envs, *(space.shape or ())), space.dtype)
            for key, space in self.observation_space.spaces.items()
        }

    def _check_box_actions(self, actions: np.ndarray, body: str) -> None:
        """`body` is what an action moves, such as "car". A value out of bounds passes, for the simulator to clip."""
        has_shape = actions.shape == (self.n_envs, *(self.action_space.shape or ()))
        if not has_shape or np.isnan(actions).any():
            found = "hold NaN" if has_shape else f"have shape {actions.shape}"
            raise ValueError(f"The actions {found}. Give each {body} one action from {self.action_space}.")
