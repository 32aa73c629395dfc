"""Walkers who follow sidewalks and now and then cross the street, without looking for what is coming."""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from ...world import STEP_S, WALKING_MPS
from .dice import integer, uniform
from .obstacles import Obstacles, add_obstacle, bits_near, count_words, pop_box
from .sidewalks import Sidewalks

ARRIVED_M = 0.6  # near enough to a node to head for the next, so that corners are rounded
BERTH_M = 1.2  # a walker keeps this far from the side of a vehicle
PATIENCE_S = 2.0  # a walker who is blocked for this long turns back
FORESIGHT_S = 2.0  # vehicles brake for a walker who will be in their way this soon
WALKER_EXTENT_M = 0.3
SHIFT_M = 0.4  # how far from the middle of the sidewalk a walker may keep
NODES_BETWEEN_CROSSINGS = (40, 140)  # about two minutes of walking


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
    straight_m: np.ndarray  # how far it walks straight on before it next has to steer; 0 is always safe

    @classmethod
    def empty(cls, n_envs: int, n_walkers: int) -> "Crowd":
        shape = n_envs, n_walkers
        origin, goal, nodes_left, nodes_between = np.zeros((4, *shape), np.int32)
        pace_mps, waited_s, straight_m = np.zeros((3, *shape))
        shift_m, is_crossing = np.zeros((*shape, 2)), np.zeros(shape, np.bool_)
        return cls(origin, goal, pace_mps, shift_m, nodes_left, nodes_between, is_crossing, waited_s, straight_m)


@inlined
def first_walker_slot(crowd: Crowd, actors: Actors) -> int:
    return actors.speed.shape[1] - crowd.goal.shape[1]


@inlined
def spawn_walker(
    crowd: Crowd, actors: Actors, sidewalks: Sidewalks, seeds: np.ndarray, i: int, w: int, node: int
) -> None:
    slot, side, links = first_walker_slot(crowd, actors) + w, integer(seeds, i, 0, 2), sidewalks.links
    goal = links[node, side] if links[node, side] >= 0 else links[node, 1 - side]
    crowd.origin[i, w], crowd.goal[i, w] = node, goal
    crowd.pace_mps[i, w] = actors.speed[i, slot] = uniform(seeds, i, WALKING_MPS[0], WALKING_MPS[1])
    crowd.nodes_between[i, w] = between = integer(seeds, i, NODES_BETWEEN_CROSSINGS[0], NODES_BETWEEN_CROSSINGS[1])
    crowd.nodes_left[i, w] = integer(seeds, i, 0, between)
    crowd.is_crossing[i, w], crowd.waited_s[i, w], crowd.straight_m[i, w] = False, 0.0, 0.0
    for axis in range(2):
        crowd.shift_m[i, w, axis] = uniform(seeds, i, -SHIFT_M, SHIFT_M)
        actors.position[i, slot, axis] = sidewalks.position[node, axis] + crowd.shift_m[i, w, axis]
        actors.extent[i, slot, axis] = WALKER_EXTENT_M
    actors.position[i, slot, 2], actors.is_walker[i, slot] = sidewalks.position[node, 2], True
    actors.heading[i, slot, 0], actors.heading[i, slot, 1] = 1.0, 0.0
    _face_goal(crowd, actors, sidewalks, i, w)


@inlined
def turn_back(crowd: Crowd, i: int, w: int) -> None:
    crowd.origin[i, w], crowd.goal[i, w] = crowd.goal[i, w], crowd.origin[i, w]
    crowd.waited_s[i, w] = crowd.straight_m[i, w] = 0.0


@inlined
def move_walkers(crowd: Crowd, actors: Actors, sidewalks: Sidewalks, obstacles: Obstacles, count: int, i: int) -> int:
    """Move the walkers, who avoid the `count` obstacles. Add those who are crossing, and return the new count."""
    first_slot, n_vehicles = first_walker_slot(crowd, actors), count
    for w in range(crowd.goal.shape[1]):
        slot = first_slot + w
        if crowd.straight_m[i, w] <= 0:
            _steer(crowd, actors, sidewalks, obstacles, n_vehicles, i, w)
        stride_m = actors.speed[i, slot] * STEP_S
        actors.position[i, slot, 0] += actors.heading[i, slot, 0] * stride_m
        actors.position[i, slot, 1] += actors.heading[i, slot, 1] * stride_m
        crowd.straight_m[i, w] -= stride_m
        if crowd.is_crossing[i, w] and actors.is_walker[i, slot]:
            count = add_obstacle(obstacles, count, actors, i, slot, FORESIGHT_S)
    return count


@inlined
def _steer(crowd: Crowd, actors: Actors, sidewalks: Sidewalks, vehicles: Obstacles, count: int, i: int, w: int) -> None:
    slot = first_walker_slot(crowd, actors) + w
    if not actors.is_walker[i, slot]:
        actors.speed[i, slot], crowd.straight_m[i, w] = 0.0, 1.0  # at no speed, that lasts until the slot is filled
        return
    to_go_m = _face_goal(crowd, actors, sidewalks, i, w)
    if to_go_m <= 0:
        actors.position[i, slot, 2] = sidewalks.position[crowd.goal[i, w], 2]
        _choose_goal(crowd, sidewalks, i, w)
    crowd.straight_m[i, w] = 0.0 if crowd.is_crossing[i, w] else to_go_m
    if crowd.is_crossing[i, w] and _is_blocked(actors, vehicles, count, i, slot, crowd.pace_mps[i, w] * STEP_S):
        actors.speed[i, slot] = 0.0
        crowd.waited_s[i, w] += STEP_S
        if crowd.waited_s[i, w] > PATIENCE_S:
            turn_back(crowd, i, w)
    else:
        actors.speed[i, slot], crowd.waited_s[i, w] = crowd.pace_mps[i, w], 0.0


@inlined
def _face_goal(crowd: Crowd, actors: Actors, sidewalks: Sidewalks, i: int, w: int) -> float:
    """Turn a walker towards its goal, unless it has arrived. Return how far it has to go until then."""
    slot, goal = first_walker_slot(crowd, actors) + w, crowd.goal[i, w]
    dx = sidewalks.position[goal, 0] + crowd.shift_m[i, w, 0] - actors.position[i, slot, 0]
    dy = sidewalks.position[goal, 1] + crowd.shift_m[i, w, 1] - actors.position[i, slot, 1]
    distance = math.sqrt(dx * dx + dy * dy)
    if distance > ARRIVED_M:
        actors.heading[i, slot, 0], actors.heading[i, slot, 1] = dx / distance, dy / distance
    return distance - ARRIVED_M


@inlined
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


@inlined
def _is_blocked(actors: Actors, vehicles: Obstacles, count: int, i: int, slot: int, stride_m: float) -> bool:
    """Return whether a stride leads into a vehicle's side. A walker in front of one walks on, or both would wait."""
    x, y, near_m = actors.position[i, slot, 0], actors.position[i, slot, 1], 1.5 * BERTH_M + stride_m
    step_x, step_y = actors.heading[i, slot, 0] * stride_m, actors.heading[i, slot, 1] * stride_m
    for word in range(count_words(count)):
        bits = bits_near(vehicles, word, x - near_m, x + near_m, y - near_m, y + near_m)
        while bits:
            index, bits = pop_box(word, bits)
            box = vehicles.boxes[index]
            dx, dy, cos, sin = x - box["x"], y - box["y"], box["cos"], box["sin"]
            reach_m = box["length"] + (BERTH_M if actors.speed[i, box["slot"]] > 0.1 else 2 * actors.extent[i, slot, 0])
            if index < count and abs(dx * cos + dy * sin) < reach_m:
                aside, closer = abs(dy * cos - dx * sin), abs((dy + step_y) * cos - (dx + step_x) * sin)
                if box["width"] < aside and closer < min(aside - 0.01, box["width"] + BERTH_M):
                    return True
    return False
