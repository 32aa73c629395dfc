"""Derive independent seeds, and save and restore the global RNG state."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th

PURPOSES = ("training", "validation", "test", "demonstration", "restart", "method", "rank")


def first_seed(seed: int, purpose: str, *more: int) -> int:
    """Return the seed of the first environment or episode for one of `PURPOSES`. Later ones count up from it.

    With SB3's `seed + i`, runs with seeds 0 and 1 would share most environments, as would training and evaluation.
    """
    return int(np.random.SeedSequence([seed, PURPOSES.index(purpose), *more]).generate_state(1)[0] >> 1)


def get_rng_state() -> dict[str, Any]:
    state = {"python": random.getstate(), "numpy": np.random.get_state(), "torch": th.get_rng_state()}
    return state | ({"cuda": th.cuda.get_rng_state()} if th.cuda.is_initialized() else {})


def set_rng_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
    th.set_rng_state(state["torch"])
    if "cuda" in state and th.cuda.is_initialized():
        th.cuda.set_rng_state(state["cuda"])


@contextmanager
def preserved_rng_state(seed: int | None = None) -> Iterator[None]:
    """Restore the global RNG state after the block. If `seed` is given, the block starts from it."""
    before = get_rng_state()
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)
        th.manual_seed(seed)
    try:
        yield
    finally:
        set_rng_state(before)
