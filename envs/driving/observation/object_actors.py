"""The actors in the observation `objects`: which of them matter most, and their fields."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import inlined
from ..actors import SAME_LEVEL_M, STEEPEST, Actors
from ..routing.tracker import Progress
from .object_fields import LENGTH_UNIT_M, SPEED_UNIT_MPS, WIDTH_UNIT_M
from .route_frame import place_on_route, points_within

# A thing is seen within NEAR_SIGHT_M, or less behind the car, and farther by what the gap to it shrinks in SIGHT_S.
NEAR_SIGHT_M, REAR_SIGHT_M, SIGHT_S, FARTHEST_M = 32.0, 15.0, 4.0, 150.0
# When more actors are in sight than fit, those with the lowest weighted distance from the car stay.
ASIDE_WEIGHT, AHEAD_WEIGHT, BEHIND_WEIGHT = 3.0, 0.5, 1.5
VEHICLE_WEIGHT = 1.2  # at most, of its plain distance: a vehicle off the route may still turn into it
HALVING_MPS = 10.0  # closing in at this speed halves the distance along the route
CROSSING_S = 1.5  # an actor that heads for the route counts as where it will be this much later
WIDE_CLEARANCE_M = 6.0  # `clearance` is capped, since it matters only when it is small

# An actor in sight. `route_cos` and `route_sin` are of its heading, relative to that of the route beside it.
CANDIDATE = np.dtype(
    [("slot", np.int64), *((name, float) for name in ("remoteness", "along_m", "aside_m", "route_cos", "route_sin"))]
)


class ActorKinds(NamedTuple):
    """Flags of (n_envs, n_slots), as `World` has them."""

    is_cyclist: np.ndarray
    is_static: np.ndarray
    is_parked: np.ndarray


@inlined
def sight_m(closing_mps: float, is_ahead: bool) -> float:
    return min((NEAR_SIGHT_M if is_ahead else REAR_SIGHT_M) + SIGHT_S * max(closing_mps, 0.0), FARTHEST_M)


@inlined
def _remoteness(along_m: float, aside_m: float, closing_mps: float, inwards_mps: float) -> float:
    """Return the weighted distance by which actors are ranked. `closing_mps` is how fast `along_m` falls."""
    weight = AHEAD_WEIGHT if along_m > 0 else BEHIND_WEIGHT
    along = weight * abs(along_m) / (1 + max(closing_mps if along_m > 0 else -closing_mps, 0.0) / HALVING_MPS)
    return along + ASIDE_WEIGHT * max(abs(aside_m) - CROSSING_S * max(inwards_mps, 0.0), abs(aside_m) / 2)


@inlined
def choose_actors(
    i: int, actors: Actors, kinds: ActorKinds, points: np.ndarray, progress: Progress, chosen: np.ndarray
) -> int:
    """Write the nearest actors in sight to `chosen`, nearest first, and return their number.

    :param chosen: an array of `CANDIDATE`, with one spare place at its end.
    """
    position, heading, _, speed, is_vehicle, is_walker = actors
    here, last, room, count = progress.point[i], progress.last_point[i], len(chosen) - 1, 0
    x, y, z, ego_mps = position[i, 0, 0], position[i, 0, 1], position[i, 0, 2], speed[i, 0]
    for slot in range(1, speed.shape[1]):
        if not (is_vehicle[i, slot] | is_walker[i, slot] | kinds.is_static[i, slot]):
            continue
        dx, dy, mps = position[i, slot, 0] - x, position[i, slot, 1] - y, speed[i, slot]
        distance, ahead_m = math.sqrt(dx**2 + dy**2), dx * heading[i, 0, 0] + dy * heading[i, 0, 1]
        away_m = dx * heading[i, slot, 0] + dy * heading[i, slot, 1]
        if distance > sight_m((ego_mps * ahead_m - mps * away_m) / (distance + 1e-9), ahead_m > 0):
            continue
        if abs(position[i, slot, 2] - z) > max(SAME_LEVEL_M, STEEPEST * distance):
            continue
        reach = points_within(distance)
        first = here - 4 if ahead_m > 0 else here - reach
        along_m, aside_m, cos, sin = place_on_route(points, max(first, 0), min(here + reach, last), x + dx, y + dy)
        along_m -= progress.along_m[i]
        route_cos = heading[i, slot, 0] * cos + heading[i, slot, 1] * sin
        route_sin = heading[i, slot, 1] * cos - heading[i, slot, 0] * sin
        remoteness = _remoteness(along_m, aside_m, ego_mps - mps * route_cos, -mps * route_sin * np.sign(aside_m))
        if is_vehicle[i, slot]:
            remoteness = min(remoteness, VEHICLE_WEIGHT * distance)
        place = count
        while place and chosen[place - 1].remoteness > remoteness:
            chosen[place] = chosen[place - 1]
            place -= 1
        new, count = chosen[place], min(count + 1, room)
        new.slot, new.remoteness, new.along_m, new.aside_m = slot, remoteness, along_m, aside_m
        new.route_cos, new.route_sin = route_cos, route_sin
    return count


@inlined
def describe_actor(i: int, actors: Actors, kinds: ActorKinds, candidate: np.record, row: np.record) -> None:
    """Write the fields of `ACTOR` to `row`."""
    position, heading, extent, speed, is_vehicle, is_walker = actors
    slot, aside_m, route_cos, route_sin = candidate.slot, candidate.aside_m, candidate.route_cos, candidate.route_sin
    is_static = kinds.is_static[i, slot] or kinds.is_parked[i, slot]
    is_cyclist = kinds.is_cyclist[i, slot] and not is_static
    row.is_vehicle, row.is_walker = is_vehicle[i, slot] and not (is_cyclist or is_static), is_walker[i, slot]
    row.is_cyclist, row.is_static = is_cyclist, is_static
    half_length, half_width, own_speed = extent[i, slot, 0], extent[i, slot, 1], speed[i, slot] / SPEED_UNIT_MPS
    row.length, row.width, row.speed = 2 * half_length / WIDTH_UNIT_M, 2 * half_width / WIDTH_UNIT_M, own_speed

    cos, sin = heading[i, 0, 0], heading[i, 0, 1]
    dx, dy = position[i, slot, 0] - position[i, 0, 0], position[i, slot, 1] - position[i, 0, 1]
    row.ahead, row.right = (dx * cos + dy * sin) / LENGTH_UNIT_M, (dy * cos - dx * sin) / LENGTH_UNIT_M
    row.cos = heading[i, slot, 0] * cos + heading[i, slot, 1] * sin
    row.sin = heading[i, slot, 1] * cos - heading[i, slot, 0] * sin

    row.along, row.aside = candidate.along_m / LENGTH_UNIT_M, aside_m / WIDTH_UNIT_M
    row.route_cos, row.route_sin = route_cos, route_sin
    clearance_m = abs(aside_m) - half_length * abs(route_sin) - half_width * abs(route_cos)
    row.clearance = min(max(clearance_m, 0.0), WIDE_CLEARANCE_M) / WIDTH_UNIT_M
    row.speed_along, row.speed_inwards = own_speed * route_cos, -own_speed * route_sin * np.sign(aside_m)
