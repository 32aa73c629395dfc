"""Backing out of the ego car's way.

The ego car claims no passage, so it may end up nose to nose with a vehicle inside a junction, each on the other's path.
It has no reverse gear. The vehicle therefore backs along its passage, and waits until the ego car has gone by.
"""

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from .records import Record

FACING_M = 9.0  # between the centres of two cars that block each other
GONE_M = 30.0
BACKING_MPS = 1.5
UNDER_WAY_MPS = 1.0  # once the ego car is this fast, its path is clear
ROOM_BEHIND_M, ROOM_BESIDE_M = 2.0, 1.0


@inlined
def yield_to_ego(vehicle: Record, actors: Actors, i: int, slot: int, boxes: np.ndarray) -> None:
    """Overrule the decision of a vehicle that is yielding, or has been stuck in a junction, if the ego car faces it.

    :param boxes: the obstacles.
    """
    x, y = actors.position[i, slot, 0], actors.position[i, slot, 1]
    cos, sin = actors.heading[i, slot, 0], actors.heading[i, slot, 1]
    dx, dy = actors.position[i, 0, 0] - x, actors.position[i, 0, 1] - y
    is_facing = dx * cos + dy * sin > 0 and dx**2 + dy**2 < FACING_M**2
    is_before_ego = dx * actors.heading[i, 0, 0] + dy * actors.heading[i, 0, 1] < 0 and dx**2 + dy**2 < GONE_M**2
    vehicle.is_yielding = is_before_ego and (vehicle.is_yielding or is_facing)
    actors.speed[i, slot] = max(actors.speed[i, slot], 0.0)  # it stops backing, unless told again below
    if not vehicle.is_yielding:
        return
    is_ego_waiting = abs(actors.speed[i, 0]) < UNDER_WAY_MPS
    for box in boxes:
        behind_m, beside_m = (x - box.x) * cos + (y - box.y) * sin, abs((y - box.y) * cos - (x - box.x) * sin)
        is_near = box.slot != slot and 0 < behind_m < actors.extent[i, slot, 0] + box.length + ROOM_BEHIND_M
        if is_ego_waiting and is_near and beside_m < actors.extent[i, slot, 1] + box.width + ROOM_BESIDE_M:
            vehicle.is_yielding = False  # it cannot back, and may be able to clear the way by driving on
            return
    vehicle.room_m, vehicle.allowed_mps = 0.0, -BACKING_MPS if is_ego_waiting else 0.0
