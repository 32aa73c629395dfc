"""The desired speed under `env.speed_limits`: Roach's, extended to higher speeds by stopping distances."""

import math

import numpy as np

from ...common.compiling import compiled
from ..actors import Actors
from ..routing.tracker import Progress, RouteTracker
from ..world import World
from .desired_speed import LINE_MARGIN_M, SLOWING_M, VEHICLE_MARGIN_M, WALKER_MARGIN_M, room_before_near_actors
from .reward import MAX_SPEED_MPS
from .signals import SignalStatus

BRAKING_MPS2 = 3.0
HEADWAY_S = 1.0  # the margin behind a moving vehicle grows by what it covers in this time
PATH_M = 1.35  # an actor is in the way if it comes this near to the route
SAME_LEVEL_M, STEEPEST = 3.0, 0.15  # an actor farther above or below than both allow is on an overpass


def desired_speeds_at_limit(world: World, routes: RouteTracker, signals: SignalStatus) -> np.ndarray:
    """Return the route's cruising speed at each car, or the speed from which it can still brake for a hazard."""
    speeds = routes.cruise_mps()
    room_m = np.minimum(signals.light_m, signals.sign_m) - LINE_MARGIN_M
    if world.actors.speed.shape[1] > 1:
        room_m = np.minimum(room_m, room_before_near_actors(world))
        sight_m = SLOWING_M + VEHICLE_MARGIN_M + HEADWAY_S * speeds + speeds**2 / (2 * BRAKING_MPS2)
        ahead_m, its_mps, is_walker = _first_in_the_way(routes.points, routes.progress, world.actors, sight_m)
        margin_m = np.where(is_walker, WALKER_MARGIN_M, VEHICLE_MARGIN_M) + HEADWAY_S * its_mps
        following_mps = its_mps * np.minimum(ahead_m / margin_m, 1)
        speeds = np.minimum(speeds, np.hypot(following_mps, _stopping_speeds(ahead_m - margin_m)))
    return np.minimum(speeds, _stopping_speeds(room_m))


def _stopping_speeds(room_m: np.ndarray) -> np.ndarray:
    """Return the speed with this much room left: Roach's ramp over the last 5 m, and steady braking before it."""
    ramp_mps = MAX_SPEED_MPS * np.clip(room_m / SLOWING_M, 0, 1)
    return np.sqrt(ramp_mps**2 + 2 * BRAKING_MPS2 * np.maximum(room_m - SLOWING_M, 0))


@compiled
def _first_in_the_way(
    points: np.ndarray, progress: Progress, actors: Actors, sight_m: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distance along each route to its first actor in sight, its speed that way, and if it is a walker."""
    position, heading, extent, speed, is_vehicle, is_walker = actors
    n = len(sight_m)
    ahead_m, speeds, are_walkers = np.full(n, np.inf), np.zeros(n), np.zeros(n, np.bool_)
    for i in range(n):
        end = min(progress.point[i] + int(sight_m[i]) + 1, progress.last_point[i] + 1)
        for slot in range(1, speed.shape[1]):
            if not (is_vehicle[i, slot] or is_walker[i, slot]):
                continue
            point, reach_m = progress.point[i] + 1, PATH_M + extent[i, slot, 1]
            while point < end:
                dx, dy = position[i, slot, 0] - points[i, point, 0], position[i, slot, 1] - points[i, point, 1]
                apart_m = math.sqrt(dx**2 + dy**2)
                if apart_m < reach_m:
                    cos, sin = math.cos(points[i, point, 2]), math.sin(points[i, point, 2])
                    distance_m = point + dx * cos + dy * sin - progress.along_m[i]
                    climb_m = abs(position[i, slot, 2] - position[i, 0, 2])
                    if 0 < distance_m < ahead_m[i] and climb_m < max(SAME_LEVEL_M, STEEPEST * distance_m):
                        along = heading[i, slot, 0] * cos + heading[i, slot, 1] * sin
                        ahead_m[i], are_walkers[i] = distance_m, is_walker[i, slot]
                        speeds[i] = max(speed[i, slot] * along, 0.0)
                    break
                point += max(int(apart_m - reach_m), 1)  # points are 1 m apart, so those skipped are out of reach
    return ahead_m, speeds, are_walkers
