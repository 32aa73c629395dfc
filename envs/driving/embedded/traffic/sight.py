"""How far from the ego car local traffic may appear and vanish."""

from typing import NamedTuple

from ....common.compiling import inlined

HIDDEN_M, HIDDEN_S = 40.0, 2.0  # at a standstill that is beyond the birdview's corners; at 25 m/s it is 90 m


class Ego(NamedTuple):
    x: float
    y: float
    cos: float
    sin: float
    speed_mps: float  # never negative


@inlined
def hidden_m(ego_speed_mps: float) -> float:
    """Return the distance from the ego car within which no actor appears or vanishes during an episode."""
    return HIDDEN_M + HIDDEN_S * ego_speed_mps


@inlined
def is_beyond(ego: Ego, x: float, y: float, distance_m: float) -> bool:
    return (x - ego.x) ** 2 + (y - ego.y) ** 2 > distance_m**2
