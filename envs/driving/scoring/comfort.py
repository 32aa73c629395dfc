"""CaRL's six measures of comfort, from the car's recent motion smoothed by Savitzky-Golay filters.

The filters are linear, and only their newest output is used, so each measure is one weighted sum of the history.
"""

from functools import cache

import numpy as np
from numpy.polynomial import polynomial

from ...common.compiling import inlined
from ..world import STEP_S

HISTORY_STEPS = 15
SMOOTHING_STEPS = 8  # the window for accelerations; nothing is measured before an episode has this many steps
YAW_STEPS = 5
# Acceleration forwards and sideways, m/s2; jerk, total and forwards, m/s3; yaw rate, rad/s; yaw acceleration, rad/s2.
COMFORT_LOW = np.array([-20.0, -9.0, -30.0, -30.0, -1.0, -3.0])
COMFORT_HIGH = np.array([10.0, 9.0, 30.0, 30.0, 1.0, 3.0])
SOURCES = np.array([0, 1, 2, 0, 3, 3])  # the row of the history from which each measure is taken


@inlined
def comfort_measure(weights: np.ndarray, history: np.ndarray, measure: int) -> float:
    """Return one of the six measures, which are in the order of `COMFORT_LOW`.

    :param weights: the row of `comfort_weights` for the number of the newest steps that are valid.
    :param history: (4, HISTORY_STEPS), the newest last: acceleration forwards, to the right and in magnitude, and the
        yaw, unwrapped.
    """
    total = 0.0
    for step in range(HISTORY_STEPS):
        total += weights[measure, step] * history[SOURCES[measure], step]
    return total


@cache
def comfort_weights() -> np.ndarray:
    """Return the weights of each step in each measure, by the number of valid steps."""
    weights = np.zeros((HISTORY_STEPS + 1, len(SOURCES), HISTORY_STEPS))
    for n in range(SMOOTHING_STEPS, HISTORY_STEPS + 1):
        smooth = _savitzky_golay(n, SMOOTHING_STEPS, degree=2, derivative=0)
        jerk = _savitzky_golay(n, n, degree=2, derivative=1) @ smooth
        yaw_rate = _savitzky_golay(n, YAW_STEPS, degree=2, derivative=1)
        yaw_acceleration = _savitzky_golay(n, YAW_STEPS, degree=3, derivative=2)
        weights[n, :, -n:] = [matrix[-1] for matrix in (smooth, smooth, jerk, jerk, yaw_rate, yaw_acceleration)]
    return weights


def _savitzky_golay(n: int, window: int, degree: int, derivative: int) -> np.ndarray:
    """Return the (n, n) matrix of SciPy's `savgol_filter`: each output is read from a polynomial fitted to a window.

    It is read at the window's middle, which in an even window lies between two samples, except near either end.
    """
    fits = polynomial.polyder(polynomial.polyfit(np.arange(window), np.eye(window), degree), derivative, 1 / STEP_S)
    matrix = np.zeros((n, n))
    for row in range(n):
        start = min(max(row - (window - 1) // 2, 0), n - window)
        is_inner = window // 2 <= row < n - window // 2
        matrix[row, start : start + window] = polynomial.polyval((window - 1) / 2 if is_inner else row - start, fits)
    return matrix
