"""Keeping random streams apart."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th

PURPOSES = ("training", "validation", "test", "demonstration", "restart", "method", "rank")


def first_seed(seed: int, purpose: str, *more: int) -> int:
    """The seed of a purpose's first environment or episode; the next ones count up from it.

    SB3 alone would give runs 0 and 1 nearly the same environments, and evaluation those of training.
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
    """Whatever the block draws, from `seed` if one is given, the global generators go on as if it had not."""
    before = get_rng_state()
    if seed is not None:
        random.seed(seed)
        np.random.seed(seed)
        th.manual_seed(seed)
    try:
        yield
    finally:
        set_rng_state(before)
