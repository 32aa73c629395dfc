"""What a stage is, and when it ends."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Measures = Mapping[str, float]  # the results of one test


@dataclass(frozen=True)
class Bar:
    """A threshold: the bounds within which a measure must lie in the latest tests.

    :param measure: the name of a test's result, such as "duration".
    :param at_least: the lowest value that passes.
    :param tests: the number of latest tests that count.
    :param at_most: the highest value that passes.
    """

    measure: str
    at_least: float = -math.inf
    tests: int = 1
    at_most: float = math.inf

    def is_met_by_each(self, results: Sequence[Measures]) -> bool:
        return len(results) >= self.tests and all(map(self._is_within, self._last(results)))

    def is_met_on_average(self, results: Sequence[Measures]) -> bool:
        return len(results) >= self.tests and self._is_within(self._last(results).mean())

    def _is_within(self, value: float) -> bool:
        return bool(self.at_least <= value <= self.at_most)

    def _last(self, results: Sequence[Measures]) -> np.ndarray:
        return np.array([result.get(self.measure, np.nan) for result in results[-self.tests :]])


@dataclass(frozen=True)
class Stage:
    """One stage of a `Curriculum`. It ends by `steps` or by `until`, whichever comes first.

    :param steps: end the stage after this many steps in it.
    :param until: end the stage once each of its latest tests meets this threshold.
    :param networks: keep the previous stage's networks and optimiser states. If False, they are reinitialised.
    :param buffer: keep the previous stage's replay buffer.
    :param reassess: maps (n, k) rows of `info["reward_inputs"]` to this stage's rewards, which replace the stored ones.
    """

    steps: int | None = None
    until: Bar | None = None
    networks: bool = True
    buffer: bool = True
    reassess: Callable[[np.ndarray], np.ndarray] | None = None

    def is_over(self, steps: int, results: Sequence[Measures]) -> bool:
        """Whether the stage has ended, given the steps and the test results within it."""
        is_long_enough = self.steps is not None and steps >= self.steps
        return is_long_enough or (self.until is not None and self.until.is_met_by_each(results))
