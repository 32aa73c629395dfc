"""Vehicles and walkers as oriented boxes: collisions with the ego car, and the free distance along a path."""

import math
from typing import NamedTuple

import numpy as np

from ..common.compiling import inlined

SAME_LEVEL_M = 3.0  # an actor farther above or below is on an overpass
STEEPEST = 0.15  # unless it is far away, and a road of this slope could lead there
PATH_RADIUS_M = 1.35  # half a car's width, plus a margin
LONGEST_STEP_M = 1.6  # between two points of a path
MIN_MASK_M = 0.8  # the smallest half-extent that Roach's birdview draws


class Actors(NamedTuple):
    """Arrays of (n_envs, n_slots, ...). Slot 0 is the ego car.

    A slot with neither vehicle nor walker is empty, unless `World.is_static` says that it holds an obstacle.
    """

    position: np.ndarray  # (..., 3) m
    heading: np.ndarray  # (..., 2) unit vectors
    extent: np.ndarray  # (..., 2) half the length and half the width, m
    speed: np.ndarray  # m/s along the heading
    is_vehicle: np.ndarray
    is_walker: np.ndarray

    @classmethod
    def empty(cls, n_envs: int, n_slots: int) -> "Actors":
        numbers = (np.zeros((n_envs, n_slots, *shape)) for shape in ((3,), (2,), (2,), ()))
        return cls(*numbers, *(np.zeros((n_envs, n_slots), np.bool_) for _ in range(2)))


@inlined
def mask_extent(extent_m: float, is_walker: bool) -> float:
    """Return the half-extent at which the birdview draws an actor."""
    return max(2 * extent_m if is_walker else extent_m, MIN_MASK_M)


@inlined
def overlapped_slot(actors: Actors, i: int, ahead_s: float, walker_masks: bool) -> int:
    """Return the slot of an actor that the ego car of environment i overlaps, or 0 for none.

    :param ahead_s: first move every actor straight ahead for this many seconds.
    :param walker_masks: enlarge walkers to the size at which the birdview draws them.
    """
    position, heading, extent, speed, is_vehicle, is_walker = actors
    cos, sin, length, width = heading[i, 0, 0], heading[i, 0, 1], extent[i, 0, 0], extent[i, 0, 1]
    x, y = position[i, 0, 0] + cos * speed[i, 0] * ahead_s, position[i, 0, 1] + sin * speed[i, 0] * ahead_s
    for slot in range(1, speed.shape[1]):
        if not (is_vehicle[i, slot] or is_walker[i, slot]):
            continue
        its_cos, its_sin, moved = heading[i, slot, 0], heading[i, slot, 1], speed[i, slot] * ahead_s
        dx, dy = position[i, slot, 0] + its_cos * moved - x, position[i, slot, 1] + its_sin * moved - y
        its_length, its_width = extent[i, slot, 0], extent[i, slot, 1]
        if dx**2 + dy**2 > (length + width + 2 * (its_length + its_width + MIN_MASK_M)) ** 2:
            continue
        if walker_masks and is_walker[i, slot]:
            its_length, its_width = mask_extent(its_length, True), mask_extent(its_width, True)
        along, across = abs(cos * its_cos + sin * its_sin), abs(cos * its_sin - sin * its_cos)
        # Two boxes overlap unless one of their four axes separates them.
        if (
            abs(dx * cos + dy * sin) < length + its_length * along + its_width * across
            and abs(dy * cos - dx * sin) < width + its_length * across + its_width * along
            and abs(dx * its_cos + dy * its_sin) < its_length + length * along + width * across
            and abs(dy * its_cos - dx * its_sin) < its_width + length * across + width * along
            and abs(position[i, slot, 2] - position[i, 0, 2]) < SAME_LEVEL_M
        ):
            return slot
    return 0


@inlined
def hit_slot(actors: Actors, i: int, seconds: float) -> int:
    """Return the slot of an actor that the ego car of environment i touched in the last step, or 0 for none.

    Both are traced back along their headings for `seconds`, so that no speed lets one pass through the other's corner.
    """
    position, heading, extent, speed, is_vehicle, is_walker = actors
    cos, sin, length, width = heading[i, 0, 0], heading[i, 0, 1], extent[i, 0, 0], extent[i, 0, 1]
    for slot in range(1, speed.shape[1]):
        if not (is_vehicle[i, slot] or is_walker[i, slot]):
            continue
        dx, dy = position[i, slot, 0] - position[i, 0, 0], position[i, slot, 1] - position[i, 0, 1]
        its_length, its_width = extent[i, slot, 0], extent[i, slot, 1]
        reach = length + width + its_length + its_width + (abs(speed[i, 0]) + abs(speed[i, slot])) * seconds
        if dx**2 + dy**2 > reach**2:
            continue
        its_cos, its_sin = heading[i, slot, 0], heading[i, slot, 1]
        vx, vy = its_cos * speed[i, slot] - cos * speed[i, 0], its_sin * speed[i, slot] - sin * speed[i, 0]
        along, across = abs(cos * its_cos + sin * its_sin), abs(cos * its_sin - sin * its_cos)
        # Two boxes overlap while none of their four axes separates them. Times are relative to now.
        first_s, last_s = -seconds, 0.0
        for axis_x, axis_y, room in (
            (cos, sin, length + its_length * along + its_width * across),
            (-sin, cos, width + its_length * across + its_width * along),
            (its_cos, its_sin, its_length + length * along + width * across),
            (-its_sin, its_cos, its_width + length * across + width * along),
        ):
            gap, rate = dx * axis_x + dy * axis_y, vx * axis_x + vy * axis_y
            rate = math.copysign(max(abs(rate), 1e-12), rate)
            first_s = max(first_s, -gap / rate - room / abs(rate))
            last_s = min(last_s, -gap / rate + room / abs(rate))
        if first_s < last_s and abs(position[i, slot, 2] - position[i, 0, 2]) < SAME_LEVEL_M:
            return slot
    return 0


@inlined
def blocked_at(path: np.ndarray, actors: Actors, i: int, owner: int, slot: int, foresight_s: float) -> float:
    """Return the distance along a path at which the actor in `slot` blocks it; infinity if it does not.

    :param path: (n_points, 3): x, y and the distance along the path, about 1 m apart, of the vehicle in slot `owner`.
    :param foresight_s: the actor also blocks the ground that it would cover in this time.
    """
    position, heading, extent, speed, _, is_walker = actors
    middle = len(path) // 2
    reach = (middle + 1) * LONGEST_STEP_M + extent[i, slot, 0] + extent[i, slot, 1] + abs(speed[i, slot]) * foresight_s
    if (position[i, slot, 0] - path[middle, 0]) ** 2 + (position[i, slot, 1] - path[middle, 1]) ** 2 > reach**2:
        return np.inf
    dx, dy = position[i, slot, 0] - position[i, owner, 0], position[i, slot, 1] - position[i, owner, 1]
    # A walker who is alongside waits for the vehicle to pass.
    passed_m = extent[i, owner, 0] + extent[i, slot, 0] if is_walker[i, slot] else 0.0
    is_behind = dx * heading[i, owner, 0] + dy * heading[i, owner, 1] <= passed_m
    if is_behind or abs(position[i, slot, 2] - position[i, owner, 2]) > SAME_LEVEL_M:
        return np.inf
    cos, sin, half_sweep = heading[i, slot, 0], heading[i, slot, 1], speed[i, slot] * foresight_s / 2
    x, y = position[i, slot, 0] + cos * half_sweep, position[i, slot, 1] + sin * half_sweep
    length, width, point = extent[i, slot, 0] + abs(half_sweep), extent[i, slot, 1], 0
    while point < len(path):
        dx, dy = path[point, 0] - x, path[point, 1] - y
        beyond, beside = max(abs(dx * cos + dy * sin) - length, 0.0), max(abs(dy * cos - dx * sin) - width, 0.0)
        if beyond**2 + beside**2 < PATH_RADIUS_M**2:
            return path[point, 2] + math.sqrt(beyond**2 + beside**2)
        point += 1 + int(max(max(beyond, beside) - PATH_RADIUS_M, 0.0) / LONGEST_STEP_M)  # the others cannot reach it
    return np.inf
