"""Random numbers for compiled code. A generator's whole state is one integer, so it is saved like any other array."""

import numpy as np

from ....common.compiling import inlined

GOLDEN_STEP = 0x61C8864680B583EB  # 2**64 divided by the golden ratio, negated


@inlined
def hashed(number: int) -> float:
    """Return a number in [0, 1) that looks unrelated to that of any other integer. This is SplitMix64's finaliser."""
    bits = np.uint64(number)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@inlined
def uniform(seeds: np.ndarray, i: int, low: float, high: float) -> float:
    """Draw a number in [low, high) from the generator of environment `i`."""
    seeds[i] += GOLDEN_STEP
    return low + (high - low) * hashed(seeds[i])


@inlined
def integer(seeds: np.ndarray, i: int, low: int, high: int) -> int:
    return low + int(uniform(seeds, i, 0.0, float(high - low)))


@inlined
def choose_way(first_way: int, end_way: int, dice: int) -> tuple[int, int]:
    """Return one of a node's successors, and the next state of a vehicle's own linear congruential generator.

    Only a fork advances the generator, so a copy of its state predicts the vehicle's whole path.
    """
    if end_way - first_way == 1:
        return first_way, dice
    return first_way + (dice >> 16) % (end_way - first_way), (dice * 1103515245 + 12345) & 0x7FFFFFFF
