"""How far from the ego car local traffic may appear and vanish."""

from ....common.compiling import inlined
from ...actors import Actors

HIDDEN_M, HIDDEN_S = 40.0, 2.0  # at a standstill that is beyond the birdview's corners; at 25 m/s it is 90 m


@inlined
def hidden_m(ego_speed_mps: float) -> float:
    """Return the distance from the ego car within which no actor appears or vanishes during an episode."""
    return HIDDEN_M + HIDDEN_S * abs(ego_speed_mps)


@inlined
def is_beyond(actors: Actors, i: int, x: float, y: float, distance_m: float) -> bool:
    return (x - actors.position[i, 0, 0]) ** 2 + (y - actors.position[i, 0, 1]) ** 2 > distance_m**2
