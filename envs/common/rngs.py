"""The random number generators of a batch simulator."""

from typing import Any

import numpy as np


class Rngs(list[np.random.Generator]):
    """One RNG per environment, so that a seed gives the same episode in a batch of any size."""

    def __init__(self, n_envs: int) -> None:
        super().__init__(np.random.default_rng() for _ in range(n_envs))

    def seed(self, index: int, seed: int | None) -> None:
        """Reseed one environment's RNG, unless `seed` is None."""
        if seed is not None:
            self[index] = np.random.default_rng(seed)

    def states(self) -> list[Any]:
        return [rng.bit_generator.state for rng in self]

    def restore(self, states: list[Any]) -> None:
        for rng, state in zip(self, states):
            rng.bit_generator.state = state
