"""The penalties and time limits of the CARLA leaderboards 1.0, 2.0 and 2.1."""

import math
from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from ..world import SPEED_LIMIT_MPS

DEVIATION_M = 30.0
BLOCKED_S = 180.0


class Infraction(IntEnum):
    WALKER_COLLISION = 0
    VEHICLE_COLLISION = 1
    STATIC_COLLISION = 2
    RED_LIGHT = 3
    STOP_SIGN = 4


COLLISIONS = slice(Infraction.STATIC_COLLISION + 1)
FACTORS = (0.5, 0.6, 0.65, 0.7, 0.8)  # for each `Infraction`, in 1.0 and 2.0
WEIGHTS = (1.0, 0.7, 0.6, 0.4, 0.25)  # for each `Infraction`, in 2.1


def penalty(rules: str, counts: Sequence[int], outside_share: float, speed_share: float) -> float:
    """Return the infraction penalty, from 0 to 1, by which route completion is multiplied.

    :param counts: the number of each `Infraction`.
    :param outside_share: the fraction of the route that was driven outside its lanes.
    :param speed_share: the car's mean speed over that of the traffic around it. The 1.0 rules ignore it.
    """
    slowness = max(1 - speed_share, 0.0)
    if rules == "2.1":
        score = 1 / (1 + sum(weight * count for weight, count in zip(WEIGHTS, counts)) + 0.4 * slowness)
    else:
        score = math.prod(factor**count for factor, count in zip(FACTORS, counts))
        score *= 1 - 0.3 * slowness if rules == "2.0" else 1
    return float(score * (1 - outside_share))


def allowed_seconds(rules: str, length_m: np.ndarray, progress_m: np.ndarray) -> np.ndarray:
    return np.floor(0.8 * length_m + 5) if rules == "1.0" else 180 + progress_m / (0.25 * SPEED_LIMIT_MPS)
