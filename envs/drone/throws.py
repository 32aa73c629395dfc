"""Visual Reaction's throws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .definitions import STEP_S
from .objects import THINGS


class Throw(NamedTuple):
    kind: int  # an index into `THINGS`
    force_n: float
    direction: np.ndarray  # (3,), and longer than one

    @property
    def velocity_mps(self) -> np.ndarray:
        """The force acts for one step."""
        return STEP_S * self.force_n * self.direction / THINGS[self.kind].mass_kg


def draw_throw(kinds: Sequence[int], rng: np.random.Generator) -> Throw:
    force_n, aside, up = rng.uniform((40, -0.5, 1.0), (60, 0.5, 1.7))
    return Throw(kinds[int(rng.integers(len(kinds)))], force_n, np.array([-1.0, aside, up]))


def difficulty(hits: int) -> str:
    """`hits` counts those on anything but the floor."""
    return "easy" if hits == 0 else "medium" if hits <= 2 else "hard"
