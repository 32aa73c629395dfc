"""What `DrivingState` shows of the last step and of each episode, and the task itself does not keep."""

from typing import NamedTuple

import numpy as np

from ...common.batch import Outcome
from ..task import DrivingTask

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class LastStep(NamedTuple):
    """Arrays with a row for each environment."""

    control_before: np.ndarray  # (n, 3)
    covered_before_m: np.ndarray
    reward: np.ndarray  # the built-in one
    terminated: np.ndarray
    truncated: np.ndarray
    builtin_return: np.ndarray  # of the episode so far
    random_key: np.ndarray  # uint64; it follows from the environment's seed, and is new for each episode

    @classmethod
    def empty(cls, n: int) -> "LastStep":
        flags, keys = np.zeros((2, n), np.bool_), np.random.default_rng().integers(2**64, size=n, dtype=np.uint64)
        return cls(np.zeros((n, 3)), np.zeros(n), np.zeros(n), flags[0], flags[1], np.zeros(n), keys)

    def start(self, index: int, seed: int | None) -> None:
        self.builtin_return[index] = 0
        entropy = int(self.random_key[index]) if seed is None else seed
        self.random_key[index] = np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0]

    def before_step(self, task: DrivingTask) -> None:
        self.control_before[:], self.covered_before_m[:] = task.world.state.control, task.routes.covered_m()

    def after_step(self, outcome: Outcome) -> None:
        self.reward[:], self.terminated[:], self.truncated[:] = outcome
        self.builtin_return[:] += outcome.rewards

    def uniform(self, steps: np.ndarray, count: int) -> np.ndarray:
        """Return (n, count) numbers in [0, 1), which depend only on the episode, its step and their column.

        This is SplitMix64 (Steele et al. 2014), whose k-th output needs no earlier one.
        """
        positions = (steps.astype(np.uint64)[:, None] << np.uint64(32)) + np.arange(1, count + 1, dtype=np.uint64)
        bits = self.random_key[:, None] + positions * _GOLDEN_RATIO
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
        return (bits >> np.uint64(11)) / 2.0**53
