"""The desired speed of Roach's reward: 6 m/s, and less near a vehicle, a walker, a red light or a stop sign."""

import math

import numpy as np

from ...common.compiling import inlined
from ...common.ground import Ground, height_under
from ..actors import SAME_LEVEL_M, Actors
from .reward import MAX_SPEED_MPS

NEAR_M = 9.5
LIGHT_SIGHT_M = 18.0
SLOWING_M = 5.0
VEHICLE_MARGIN_M, WALKER_MARGIN_M, LINE_MARGIN_M = 8.0, 6.0, 5.0  # the desired speed is 0 this near the car's centre
ONCOMING_COS = math.cos(math.radians(150))


@inlined
def desired_mps(room_m: float, light_m: float, sign_m: float) -> float:
    """`room_m` is from `room_before_near_actors`, and the others are as in `SignalStatus`."""
    line_m = min(light_m if light_m < LIGHT_SIGHT_M else np.inf, sign_m)
    return ramp_mps(min(line_m - LINE_MARGIN_M, room_m))


@inlined
def ramp_mps(room_m: float) -> float:
    return MAX_SPEED_MPS * min(max(room_m / SLOWING_M, 0.0), 1.0)


@inlined
def room_before_near_actors(i: int, actors: Actors, is_parked: np.ndarray, town: int, carriageway: Ground) -> float:
    """Return how far a car is from the margin of the nearest vehicle or walker ahead; infinity if none is near."""
    position, heading, is_vehicle, is_walker = actors.position, actors.heading, actors.is_vehicle, actors.is_walker
    own_x, own_y, cos, sin, room_m = position[i, 0, 0], position[i, 0, 1], heading[i, 0, 0], heading[i, 0, 1], np.inf
    for slot in range(1, position.shape[1]):
        x, y, z = position[i, slot, 0], position[i, slot, 1], position[i, slot, 2]
        dx, dy = x - own_x, y - own_y
        if dx**2 + dy**2 > NEAR_M**2 or abs(z - position[i, 0, 2]) > SAME_LEVEL_M or is_parked[i, slot]:
            continue
        distance, ahead_m, aside_m = math.sqrt(dx**2 + dy**2), dx * cos + dy * sin, abs(dy * cos - dx * sin)
        if is_walker[i, slot]:
            in_cone = math.degrees(math.atan2(aside_m, ahead_m)) < 162 / (min(max(distance, 1.5), 10.5) + 0.3)
            if in_cone and abs(height_under(carriageway, town, x, y, z) - z) < SAME_LEVEL_M:
                room_m = min(room_m, distance - WALKER_MARGIN_M)
        is_oncoming = cos * heading[i, slot, 0] + sin * heading[i, slot, 1] < ONCOMING_COS
        if is_vehicle[i, slot] and aside_m < ahead_m and not is_oncoming:  # within 45 degrees of the heading
            room_m = min(room_m, distance - VEHICLE_MARGIN_M)
    return room_m
