"""Random numbers for compiled code. A generator's whole state is one integer, so it is saved like any other array."""

import numpy as np

from ....common.compiling import inlined
from .records import Record

GOLDEN_STEP = 0x61C8864680B583EB  # 2**64 divided by the golden ratio, negated


@inlined
def hashed(number: int) -> float:
    """Return a number in [0, 1) that looks unrelated to that of any other integer. This is SplitMix64's finaliser."""
    bits = np.uint64(number)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@inlined
def uniform(episode: Record, low: float, high: float) -> float:
    """Draw a number in [low, high) from an episode's generator."""
    episode.seed += GOLDEN_STEP
    return low + (high - low) * hashed(episode.seed)


@inlined
def integer(episode: Record, low: int, high: int) -> int:
    return low + int(uniform(episode, 0.0, float(high - low)))
