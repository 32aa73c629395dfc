"""Giving way, before a lane change or a merge, to vehicles that are alongside or come from behind.

Such a vehicle is forecast to follow its lane at its present speed.
"""

import math

import numpy as np

from ...common.compiling import inlined, kernel
from ..actors import SAME_LEVEL_M, Actors
from ..map.lane_lookup import LaneGrid, node_under
from ..map.lanes import Lanes

MOVING_MPS = 1.0  # a slower vehicle may be waiting for the ego car, so it is not waited for
REAR_GAP_M = 8.0  # between the centres, when the ego car enters a lane ahead of a vehicle that is no faster
REAR_BRAKE_MPS2 = 3.0  # a faster one must not have to brake harder than this
FORECAST_S = 3.0
SAME_LANE_M = 2.4  # two cars whose centres are this near sideways touch, with a margin
WAITING_M = 6.0  # it waits this far before the point at which its route meets the other's lane
STARTING_MPS = 3.0  # the mean speed at which it covers that from rest
COMMITTED_M = 2.5  # a car that is this near the other's lane does better to go on


@kernel
def give_way(
    envs: np.ndarray,
    paths: np.ndarray,
    towns: np.ndarray,
    actors: Actors,
    lanes: Lanes,
    grid: LaneGrid,
    room_m: np.ndarray,
) -> None:
    """Lower `room_m` to how far each car may go before it would cut someone off.

    :param paths: (n, n_points, 3): x, y and the distance from the car, along its route.
    """
    position, heading = actors.position, actors.heading
    for i in envs:
        speed = max(actors.speed[i, 0], STARTING_MPS)
        n_points = int(REAR_GAP_M + FORECAST_S * speed)
        for slot in range(1, position.shape[1]):
            if not _may_come_alongside(actors, i, slot):
                continue
            x, y, its_speed = position[i, slot, 0], position[i, slot, 1], actors.speed[i, slot]
            node = node_under(lanes, grid, towns[i], x, y, heading[i, slot, 0], heading[i, slot, 1])
            n_nodes = n_points + int(_safe_gap_m(speed, its_speed) + FORECAST_S * its_speed) if node >= 0 else 0
            ours_m, theirs_m = _meeting(paths[i, :n_points], node, n_nodes, lanes)
            if COMMITTED_M < ours_m < np.inf:
                behind_m = theirs_m - its_speed * ours_m / speed  # when the ego car gets there
                if behind_m < _safe_gap_m(speed, its_speed):
                    room_m[i] = min(room_m[i], ours_m - WAITING_M)


@inlined
def _safe_gap_m(speed: float, its_speed: float) -> float:
    return REAR_GAP_M + max(its_speed - speed, 0.0) ** 2 / (2 * REAR_BRAKE_MPS2)


@inlined
def _may_come_alongside(actors: Actors, i: int, slot: int) -> bool:
    """Return whether this slot has a vehicle that goes the ego car's way and may soon be beside it."""
    position, heading, _, speed, is_vehicle, _ = actors
    if not is_vehicle[i, slot] or speed[i, slot] < MOVING_MPS:
        return False
    cos, sin = heading[i, 0, 0], heading[i, 0, 1]
    dx, dy = position[i, slot, 0] - position[i, 0, 0], position[i, slot, 1] - position[i, 0, 1]
    reach_m = _safe_gap_m(speed[i, 0], speed[i, slot]) + FORECAST_S * max(speed[i, slot] - speed[i, 0], 0.0)
    return (
        dx**2 + dy**2 < (reach_m + 2 * SAME_LANE_M) ** 2
        and dx * cos + dy * sin < REAR_GAP_M
        and cos * heading[i, slot, 0] + sin * heading[i, slot, 1] > 0.7
        and abs(position[i, slot, 2] - position[i, 0, 2]) < SAME_LEVEL_M
    )


@inlined
def _meeting(path: np.ndarray, node: int, n_nodes: int, lanes: Lanes) -> tuple[float, float]:
    """Return where a path first comes near the lane from `node` on: the distance along each. Infinity if nowhere."""
    nodes, headings, first_way, ways = lanes.position, lanes.heading, lanes.first_way, lanes.ways
    ours_m, theirs_m, along_m, n_points = np.inf, np.inf, 0.0, len(path)
    clear_until_m = 0.0  # no node before this can be near the path
    for _ in range(n_nodes):
        if along_m >= clear_until_m:
            least = np.inf
            for point in range(n_points):
                dx, dy = path[point, 0] - nodes[node, 0], path[point, 1] - nodes[node, 1]
                if dx**2 + dy**2 < SAME_LANE_M**2:
                    ours_m, theirs_m = path[point, 2], along_m + dx * headings[node, 0] + dy * headings[node, 1]
                    n_points = point
                    break
                least = min(least, dx**2 + dy**2)
            clear_until_m = along_m + math.sqrt(least) - SAME_LANE_M
        if ours_m <= COMMITTED_M or first_way[node + 1] == first_way[node]:
            break
        along_m, node = along_m + lanes.step_m[node], ways[first_way[node]]
    return ours_m, theirs_m
