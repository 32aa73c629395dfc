"""Telling values that merely stray from a `Box` from values in other units.

A Gaussian policy's samples are often recorded before they are clipped, so some actions outside the bounds are no fault.
"""

import numpy as np
from gymnasium import spaces

ROUNDING = 1e-3  # of a range's width; enough for values that were stored in half precision
GAUSSIAN_REACH = 5.0  # how far SB3's noise may carry a sample: it starts at a deviation of 1, whatever the bounds
FEWEST_FOR_A_MEDIAN = 8


def are_far_outside(rows: np.ndarray, space: spaces.Box) -> bool:
    """Whether any row is out of a noisy policy's reach, or most miss one dimension's range by half of its width."""
    excess, width = _excess(rows, space), _width(space)
    if (excess > 2 * width + GAUSSIAN_REACH).any():
        return True
    return len(rows) >= FEWEST_FOR_A_MEDIAN and bool((np.median(excess, axis=0) > width / 2).any())


def count_outside(rows: np.ndarray, space: spaces.Box) -> int:
    """The rows that are outside by more than a rounding error."""
    return int((_excess(rows, space) > ROUNDING * _width(space)).reshape(len(rows), -1).any(axis=1).sum())


def range_of(rows: np.ndarray) -> str:
    """In words; for each dimension, if there are only a few."""
    return _span(rows.min(axis=0), rows.max(axis=0))


def bounds_of(space: spaces.Box) -> str:
    return _span(space.low, space.high)


def _span(low: np.ndarray, high: np.ndarray) -> str:
    if not 1 < np.size(low) <= 8:
        return f"from {float(np.min(low)):.4g} to {float(np.max(high)):.4g}"
    lows, highs = (", ".join(f"{float(value):.4g}" for value in end.ravel()) for end in (low, high))
    return f"from [{lows}] to [{highs}]"


def _excess(rows: np.ndarray, space: spaces.Box) -> np.ndarray:
    return np.abs(rows.astype(float) - rows.clip(space.low, space.high))


def _width(space: spaces.Box) -> np.ndarray:
    """A range with an open end counts as wide as [-1, 1]."""
    with np.errstate(over="ignore"):
        width = space.high.astype(float) - space.low
    return np.where(np.isfinite(width), width, 2.0)
