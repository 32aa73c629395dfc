"""Giving way, before a lane change or a merge, to vehicles that are alongside or come from behind.

Such a vehicle is forecast to follow its lane at its present speed.
"""

import math

import numpy as np

from ...common.compiling import compiled
from ..actors import SAME_LEVEL_M, Actors
from ..map.lane_lookup import nodes_under
from ..map.lanes import Lanes
from ..world import World

MOVING_MPS = 1.0  # a slower vehicle may be waiting for the ego car, so it is not waited for
REAR_GAP_M = 8.0  # between the centres, when the ego car enters a lane ahead of a vehicle that is no faster
REAR_BRAKE_MPS2 = 3.0  # a faster one must not have to brake harder than this
FORECAST_S = 3.0
SAME_LANE_M = 2.4  # two cars whose centres are this near sideways touch, with a margin
WAITING_M = 6.0  # it waits this far before the point at which its route meets the other's lane
STARTING_MPS = 3.0  # the mean speed at which it covers that from rest
COMMITTED_M = 2.5  # a car that is this near the other's lane does better to go on


def merging_room_m(world: World, paths: np.ndarray) -> np.ndarray:
    """Return how far each car may go before it would cut someone off; infinity if it would not.

    :param paths: (n, n_points, 3): x, y and the distance from the car, along its route.
    """
    room_m = np.full(len(paths), np.inf)
    envs, slots, poses = _vehicles_behind(world.actors, SAME_LEVEL_M)
    if len(envs):
        nodes = nodes_under(poses, world.state.town[envs], world.lanes)
        _give_way(room_m, paths, envs, slots, nodes, world.actors, world.lanes)
    return room_m


@compiled
def _safe_gap_m(speed: float, its_speed: float) -> float:
    return REAR_GAP_M + max(its_speed - speed, 0.0) ** 2 / (2 * REAR_BRAKE_MPS2)


@compiled
def _vehicles_behind(actors: Actors, same_level_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the environment, slot and pose of each vehicle that goes the ego car's way and may soon be beside it."""
    position, heading, _, speed, is_vehicle, _ = actors
    envs, slots, poses = np.empty(speed.size, np.int64), np.empty(speed.size, np.int64), np.empty((speed.size, 3))
    count = 0
    for i in range(len(speed)):
        cos, sin = heading[i, 0, 0], heading[i, 0, 1]
        for slot in range(1, speed.shape[1]):
            if not is_vehicle[i, slot] or speed[i, slot] < MOVING_MPS:
                continue
            dx, dy = position[i, slot, 0] - position[i, 0, 0], position[i, slot, 1] - position[i, 0, 1]
            reach_m = _safe_gap_m(speed[i, 0], speed[i, slot]) + FORECAST_S * max(speed[i, slot] - speed[i, 0], 0.0)
            if (
                dx**2 + dy**2 < (reach_m + 2 * SAME_LANE_M) ** 2
                and dx * cos + dy * sin < REAR_GAP_M
                and cos * heading[i, slot, 0] + sin * heading[i, slot, 1] > 0.7
                and abs(position[i, slot, 2] - position[i, 0, 2]) < same_level_m
            ):
                envs[count], slots[count] = i, slot
                poses[count, 0], poses[count, 1] = position[i, slot, 0], position[i, slot, 1]
                poses[count, 2] = math.atan2(heading[i, slot, 1], heading[i, slot, 0])
                count += 1
    return envs[:count], slots[:count], poses[:count]


@compiled
def _meeting(path: np.ndarray, node: int, n_nodes: int, lanes: Lanes) -> tuple[float, float]:
    """Return where a path first comes near the lane from `node` on: the distance along each. Infinity if nowhere."""
    nodes, headings, first_way, ways = lanes.position, lanes.heading, lanes.first_way, lanes.ways
    ours_m, theirs_m, along_m, n_points = np.inf, np.inf, 0.0, len(path)
    for _ in range(n_nodes):
        for point in range(n_points):
            dx, dy = path[point, 0] - nodes[node, 0], path[point, 1] - nodes[node, 1]
            if dx**2 + dy**2 < SAME_LANE_M**2:
                ours_m, theirs_m = path[point, 2], along_m + dx * headings[node, 0] + dy * headings[node, 1]
                n_points = point
                break
        if first_way[node + 1] == first_way[node]:
            break
        along_m, node = along_m + lanes.step_m[node], ways[first_way[node]]
    return ours_m, theirs_m


@compiled
def _give_way(
    room_m: np.ndarray,
    paths: np.ndarray,
    envs: np.ndarray,
    slots: np.ndarray,
    nodes: np.ndarray,
    actors: Actors,
    lanes: Lanes,
) -> None:
    for row, i in enumerate(envs):
        speed, its_speed = max(actors.speed[i, 0], STARTING_MPS), actors.speed[i, slots[row]]
        n_points = int(REAR_GAP_M + FORECAST_S * speed)
        n_nodes = n_points + int(_safe_gap_m(speed, its_speed) + FORECAST_S * its_speed)
        ours_m, theirs_m = _meeting(paths[i, :n_points], nodes[row], n_nodes, lanes)
        if COMMITTED_M < ours_m < np.inf:
            behind_m = theirs_m - its_speed * ours_m / speed  # when the ego car gets there
            if behind_m < _safe_gap_m(speed, its_speed):
                room_m[i] = min(room_m[i], ours_m - WAITING_M)
