"""Walkers who follow sidewalks and now and then cross the street, without looking for what is coming."""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import compiled
from ...actors import Actors
from .sidewalks import Sidewalks

ARRIVED_M = 0.6  # near enough to a node to head for the next, so that corners are rounded
BERTH_M = 1.2  # a walker keeps this far from the side of a vehicle
PATIENCE_S = 2.0  # a walker who is blocked for this long turns back


class Crowd(NamedTuple):
    """The state of the walkers, (n_envs, n_walkers). They are in the last slots of the actors."""

    origin: np.ndarray  # the sidewalk node that the walker comes from
    goal: np.ndarray
    pace_mps: np.ndarray
    shift_m: np.ndarray  # (..., 2) an offset from the nodes, so that walkers are not in single file
    nodes_left: np.ndarray  # nodes to pass before the next crossing
    nodes_between: np.ndarray  # nodes between two crossings
    is_crossing: np.ndarray
    waited_s: np.ndarray

    @classmethod
    def empty(cls, n_envs: int, n_walkers: int) -> "Crowd":
        shape = n_envs, n_walkers
        origin, goal, nodes_left, nodes_between = np.zeros((4, *shape), np.int64)
        pace_mps, waited_s = np.zeros((2, *shape))
        shift_m, is_crossing = np.zeros((*shape, 2)), np.zeros(shape, np.bool_)
        return cls(origin, goal, pace_mps, shift_m, nodes_left, nodes_between, is_crossing, waited_s)


@compiled
def _is_blocked(actors: Actors, i: int, walker: int, n_vehicle_slots: int, step_x: float, step_y: float) -> bool:
    """Return whether a step leads into a vehicle's side. A walker in front of one walks on, or both would wait."""
    position, heading, extent, speed, is_vehicle, _ = actors
    for slot in range(n_vehicle_slots):
        dx, dy = position[i, walker, 0] - position[i, slot, 0], position[i, walker, 1] - position[i, slot, 1]
        cos, sin = heading[i, slot, 0], heading[i, slot, 1]
        reach_m = extent[i, slot, 0] + (BERTH_M if speed[i, slot] > 0.1 else 2 * extent[i, walker, 0])
        if is_vehicle[i, slot] and abs(dx * cos + dy * sin) < reach_m:
            aside, closer = abs(dy * cos - dx * sin), abs((dy + step_y) * cos - (dx + step_x) * sin)
            if extent[i, slot, 1] < aside and closer < min(aside - 0.01, extent[i, slot, 1] + BERTH_M):
                return True
    return False


@compiled
def _choose_goal(crowd: Crowd, sidewalks: Sidewalks, i: int, w: int) -> None:
    """Choose the next node for a walker who has reached its goal."""
    origin, here, links = crowd.origin[i, w], crowd.goal[i, w], sidewalks.links
    crowd.nodes_left[i, w] -= 1
    crowd.is_crossing[i, w] = crowd.nodes_left[i, w] <= 0 and sidewalks.across[here] >= 0
    if crowd.is_crossing[i, w]:
        onward, crowd.nodes_left[i, w] = sidewalks.across[here], crowd.nodes_between[i, w]
    else:
        side = 1 if links[here, 0] == origin else 0 if links[here, 1] == origin else here % 2
        onward = links[here, side] if links[here, side] >= 0 else links[here, 1 - side]
    crowd.origin[i, w], crowd.goal[i, w] = here, onward


@compiled
def move_walkers(crowd: Crowd, actors: Actors, sidewalks: Sidewalks, seconds: float) -> None:
    origins, goals, pace_mps, shift_m, _, _, is_crossing, waited_s = crowd
    nodes, (position, heading, _, speed, _, is_walker) = sidewalks.position, actors
    first_slot = speed.shape[1] - goals.shape[1]
    for i in range(len(goals)):
        for w in range(goals.shape[1]):
            slot, goal = first_slot + w, goals[i, w]
            if not is_walker[i, slot]:
                continue
            dx = nodes[goal, 0] + shift_m[i, w, 0] - position[i, slot, 0]
            dy = nodes[goal, 1] + shift_m[i, w, 1] - position[i, slot, 1]
            distance, stride = math.sqrt(dx * dx + dy * dy), pace_mps[i, w] * seconds
            if distance > ARRIVED_M:
                heading[i, slot, 0], heading[i, slot, 1] = dx / distance, dy / distance
            else:
                position[i, slot, 2] = nodes[goal, 2]
                _choose_goal(crowd, sidewalks, i, w)
            step_x, step_y = heading[i, slot, 0] * stride, heading[i, slot, 1] * stride
            if is_crossing[i, w] and _is_blocked(actors, i, slot, first_slot, step_x, step_y):
                speed[i, slot], waited_s[i, w] = 0.0, waited_s[i, w] + seconds
                if waited_s[i, w] > PATIENCE_S:
                    origins[i, w], goals[i, w], waited_s[i, w] = goals[i, w], origins[i, w], 0.0
            else:
                speed[i, slot], waited_s[i, w] = pace_mps[i, w], 0.0
                position[i, slot, 0] += step_x
                position[i, slot, 1] += step_y
