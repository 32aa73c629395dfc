"""What a stage is, and when it ends."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

Measures = Mapping[str, float]  # of one test


@dataclass(frozen=True)
class Bar:
    """The bounds within which a measure must lie in the last few tests."""

    measure: str
    at_least: float = -math.inf
    tests: int = 1
    at_most: float = math.inf

    def is_met_by_each(self, results: Sequence[Measures]) -> bool:
        return len(results) >= self.tests and all(map(self._admits, self._last(results)))

    def is_met_on_average(self, results: Sequence[Measures]) -> bool:
        return len(results) >= self.tests and self._admits(self._last(results).mean())

    def _admits(self, value: float) -> bool:
        return bool(self.at_least <= value <= self.at_most)

    def _last(self, results: Sequence[Measures]) -> np.ndarray:
        return np.array([result.get(self.measure, np.nan) for result in results[-self.tests :]])


@dataclass(frozen=True)
class Stage:
    """It ends after `steps`, or once each of its last tests meets `until`, whichever comes first.

    :param networks: it inherits them, with their optimisers; or else it starts with new ones.
    :param buffer: it inherits the replay buffer.
    :param reassess: gives this stage's rewards for (n, k) rows of `info["reward_inputs"]`, to replace those stored.
    """

    steps: int | None = None
    until: Bar | None = None
    networks: bool = True
    buffer: bool = True
    reassess: Callable[[np.ndarray], np.ndarray] | None = None

    def is_over(self, steps: int, results: Sequence[Measures]) -> bool:
        """Given its own steps and tests so far."""
        is_long_enough = self.steps is not None and steps >= self.steps
        return is_long_enough or (self.until is not None and self.until.is_met_by_each(results))
