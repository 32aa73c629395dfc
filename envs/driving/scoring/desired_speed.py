"""The desired speed of Roach's reward: 6 m/s, and less near a vehicle, a walker, a red light or a stop sign."""

import math

import numpy as np

from ...common.compiling import compiled
from ...common.raster import heights_under
from ..actors import SAME_LEVEL_M, Actors
from ..world import CARRIAGEWAY, World
from .reward import MAX_SPEED_MPS
from .signals import SignalStatus

NEAR_M = 9.5
LIGHT_SIGHT_M = 18.0
SLOWING_M = 5.0
VEHICLE_MARGIN_M, WALKER_MARGIN_M, LINE_MARGIN_M = 8.0, 6.0, 5.0  # the desired speed is 0 this near the car's centre


def desired_speeds(world: World, signals: SignalStatus) -> np.ndarray:
    light_m = np.where(signals.light_m < LIGHT_SIGHT_M, signals.light_m, np.inf)
    room_m = np.minimum(np.minimum(light_m, signals.sign_m) - LINE_MARGIN_M, room_before_near_actors(world))
    return MAX_SPEED_MPS * np.clip(room_m / SLOWING_M, 0, 1)


def room_before_near_actors(world: World) -> np.ndarray:
    """Return how far each car is from the margin of the nearest vehicle or walker ahead; infinity if none is near."""
    actors = world.actors
    envs, slots, distances = _hazards(actors, SAME_LEVEL_M)
    ground = heights_under(actors.position[envs, slots], world.state.town[envs], world.ground, CARRIAGEWAY)
    is_walker = actors.is_walker[envs, slots]
    on_road = ~is_walker | (np.abs(ground - actors.position[envs, slots, 2]) < SAME_LEVEL_M)
    on_road &= ~world.is_parked[envs, slots]
    room_m = np.full(len(actors.speed), np.inf)
    np.minimum.at(room_m, envs[on_road], (distances - np.where(is_walker, WALKER_MARGIN_M, VEHICLE_MARGIN_M))[on_road])
    return room_m


@compiled
def _hazards(actors: Actors, same_level_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the environment, slot and distance of each actor that is near and ahead, even on a sidewalk."""
    position, heading, _, speed, is_vehicle, is_walker = actors
    envs, slots, distances = np.empty(speed.size, np.int64), np.empty(speed.size, np.int64), np.empty(speed.size)
    count = 0
    for i in range(len(speed)):
        cos, sin = heading[i, 0, 0], heading[i, 0, 1]
        for slot in range(1, speed.shape[1]):
            dx, dy = position[i, slot, 0] - position[i, 0, 0], position[i, slot, 1] - position[i, 0, 1]
            if dx**2 + dy**2 > NEAR_M**2 or abs(position[i, slot, 2] - position[i, 0, 2]) > same_level_m:
                continue
            distance = math.hypot(dx, dy)
            bearing = abs(math.degrees(math.atan2(dy * cos - dx * sin, dx * cos + dy * sin)))
            is_oncoming = cos * heading[i, slot, 0] + sin * heading[i, slot, 1] < math.cos(math.radians(150))
            if (is_vehicle[i, slot] and bearing < 45 and not is_oncoming) or (
                is_walker[i, slot] and bearing < 162 / (min(max(distance, 1.5), 10.5) + 0.3)
            ):
                envs[count], slots[count], distances[count] = i, slot, distance
                count += 1
    return envs[:count], slots[:count], distances[:count]
