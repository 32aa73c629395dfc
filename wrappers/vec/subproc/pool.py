"""Shared batches of observations that the workers fill, and that the caller gets with no copy."""

import weakref
from typing import Any

import numpy as np

from .memory import Layout, map_arrays, map_memory, offsets

N_BATCHES = 3  # SB3 holds two observations while it asks for a third


class BatchPool:
    """A batch is lent to the caller, and is written again only when nothing refers to any of its arrays.

    A slice, a tensor or a buffer that shares an array's memory refers to that array, so it keeps the batch lent too.
    """

    def __init__(self, path: str, batch_layout: Layout) -> None:
        self._memory, self._keys, self._layout = map_memory(path), list(batch_layout), pool_layout(batch_layout)
        self._offsets = offsets(self._layout)
        self._loans: list[list[weakref.ref]] = [[] for _ in range(N_BATCHES)]

    def free_batch(self) -> int | None:
        """Return the number of a batch that may be written, or None if the caller holds them all."""
        return next((batch for batch, loans in enumerate(self._loans) if all(loan() is None for loan in loans)), None)

    def lend(self, batch: int) -> dict[Any, np.ndarray]:
        arrays = {
            key: np.ndarray(*self._layout[batch, key], self._memory, self._offsets[batch, key]) for key in self._keys
        }
        self._loans[batch] = [weakref.ref(array) for array in arrays.values()]
        return arrays


def pool_layout(batch_layout: Layout) -> Layout:
    return {(batch, key): entry for batch in range(N_BATCHES) for key, entry in batch_layout.items()}


def map_rows(path: str, batch_layout: Layout, rows: slice) -> list[dict[Any, np.ndarray]]:
    """Return one worker's rows of each batch."""
    arrays = map_arrays(path, pool_layout(batch_layout))
    return [{key: arrays[batch, key][rows] for key in batch_layout} for batch in range(N_BATCHES)]
