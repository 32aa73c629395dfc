"""Telling values that are slightly outside a `Box` from values in the wrong units.

A Gaussian policy's samples are often recorded before clipping, so some actions outside the bounds are normal.
"""

import numpy as np
from gymnasium import spaces

ROUNDING = 1e-3  # of a range's width; enough for values that were stored in half precision
NOISE_MARGIN = 5.0  # SB3's Gaussian policies start with a standard deviation of 1, whatever the bounds
MIN_ROWS_FOR_MEDIAN = 8


def are_far_outside(rows: np.ndarray, space: spaces.Box) -> bool:
    """Whether any row is further out than noise explains, or most rows miss a range by over half of its width."""
    excess, width = _excess(rows, space), _width(space)
    if (excess > 2 * width + NOISE_MARGIN).any():
        return True
    return len(rows) >= MIN_ROWS_FOR_MEDIAN and bool((np.median(excess, axis=0) > width / 2).any())


def count_outside(rows: np.ndarray, space: spaces.Box) -> int:
    """The number of rows that are outside the bounds by more than a rounding error."""
    return int((_excess(rows, space) > ROUNDING * _width(space)).reshape(len(rows), -1).any(axis=1).sum())


def range_of(rows: np.ndarray) -> str:
    """The rows' range as text for a message, by dimension if there are only a few."""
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
    """An unbounded dimension counts as 2 wide, like [-1, 1]."""
    with np.errstate(over="ignore"):
        width = space.high.astype(float) - space.low
    return np.where(np.isfinite(width), width, 2.0)
