"""Sampling throws from Visual Reaction's distribution."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .definitions import STEP_S
from .objects import OBJECTS


class Throw(NamedTuple):
    kind: int  # an index into `OBJECTS`
    force_n: float
    direction: np.ndarray  # (3,), not normalised

    @property
    def velocity_mps(self) -> np.ndarray:
        """The launch velocity: the force acts for one step."""
        return STEP_S * self.force_n * self.direction / OBJECTS[self.kind].mass_kg


def sample_throw(kinds: Sequence[int], rng: np.random.Generator) -> Throw:
    force_n, aside, up = rng.uniform((40, -0.5, 1.0), (60, 0.5, 1.7))
    return Throw(kinds[int(rng.integers(len(kinds)))], force_n, np.array([-1.0, aside, up]))


def difficulty(hits: int) -> str:
    """Classify a throw by its number of hits on anything but the floor."""
    return "easy" if hits == 0 else "medium" if hits <= 2 else "hard"
