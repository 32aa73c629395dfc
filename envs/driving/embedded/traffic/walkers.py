"""Walkers who follow sidewalks and now and then cross the street, without looking for what is coming."""

import math

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from ...world import STEP_S, WALKING_MPS
from .dice import integer, uniform
from .obstacles import Obstacles, add_obstacle, bits_near, count_words, pop_box
from .records import Record, record_type

ARRIVED_M = 0.6  # near enough to a node to head for the next, so that corners are rounded
BERTH_M = 1.2  # a walker keeps this far from the side of a vehicle
PATIENCE_S = 2.0  # a walker who is blocked for this long turns back
FORESIGHT_S = 2.0  # vehicles brake for a walker who will be in their way this soon
WALKER_EXTENT_M = 0.3
SHIFT_M = 0.4  # how far from the middle of the sidewalk a walker may keep
NODES_BETWEEN_CROSSINGS = (40, 140)  # about two minutes of walking

WALKER = record_type(
    pace_mps=float,
    shift_m=(float, 2),  # an offset from the nodes, so that walkers are not in single file
    waited_s=float,
    straight_s=float,  # how long it walks straight on before it next has to steer; 0 is always safe
    origin=np.int32,  # the sidewalk node that it comes from
    goal=np.int32,
    nodes_left=np.int32,  # nodes to pass before the next crossing
    nodes_between=np.int32,  # nodes between two crossings
    is_crossing=np.bool_,
)


@inlined
def spawn_walker(
    walker: Record, actors: Actors, i: int, slot: int, sidewalks: np.ndarray, node: int, episode: Record
) -> None:
    place = sidewalks[node]
    walker.origin, walker.goal = node, _neighbour(place, integer(episode, 0, 2))
    walker.pace_mps = actors.speed[i, slot] = uniform(episode, WALKING_MPS[0], WALKING_MPS[1])
    walker.nodes_between = integer(episode, NODES_BETWEEN_CROSSINGS[0], NODES_BETWEEN_CROSSINGS[1])
    walker.nodes_left = integer(episode, 0, walker.nodes_between)
    walker.is_crossing, walker.waited_s, walker.straight_s = False, 0.0, 0.0
    for axis in range(2):
        walker.shift_m[axis], actors.extent[i, slot, axis] = uniform(episode, -SHIFT_M, SHIFT_M), WALKER_EXTENT_M
    actors.position[i, slot, 0], actors.position[i, slot, 1] = place.x + walker.shift_m[0], place.y + walker.shift_m[1]
    actors.position[i, slot, 2], actors.is_walker[i, slot] = place.z, True
    actors.heading[i, slot, 0], actors.heading[i, slot, 1] = 1.0, 0.0
    _face_goal(walker, actors, i, slot, sidewalks[walker.goal])


@inlined
def _neighbour(place: Record, side: int) -> int:
    """Return the node on this side of a sidewalk node; at the sidewalk's end, the one on the other side."""
    return place.links[side] if place.links[side] >= 0 else place.links[1 - side]


@inlined
def turn_back(walker: Record) -> None:
    walker.origin, walker.goal = walker.goal, walker.origin
    walker.waited_s = walker.straight_s = 0.0


@inlined
def steer_walkers(
    crowd: np.ndarray,
    actors: Actors,
    i: int,
    first_slot: int,
    sidewalks: np.ndarray,
    obstacles: Obstacles,
    n_vehicles: int,
    seconds: float,
) -> int:
    """Set the heading and speed of one environment's walkers, for the next `seconds`.

    They avoid the first `n_vehicles` obstacles. Those who are crossing are added to these. Return the new count.
    """
    count = n_vehicles
    for w in range(len(crowd)):
        walker, slot = crowd[w], first_slot + w
        walker.straight_s -= seconds
        if walker.straight_s > 0 or not actors.is_walker[i, slot]:
            continue
        to_go_m = _face_goal(walker, actors, i, slot, sidewalks[walker.goal])
        if to_go_m <= 0:
            actors.position[i, slot, 2] = sidewalks[walker.goal].z
            _choose_goal(walker, sidewalks[walker.goal])
        walker.straight_s = 0.0 if walker.is_crossing else to_go_m / walker.pace_mps
        if walker.is_crossing and _is_blocked(actors, i, slot, obstacles, n_vehicles, walker.pace_mps * seconds):
            actors.speed[i, slot] = 0.0
            walker.waited_s += seconds
            if walker.waited_s > PATIENCE_S:
                turn_back(walker)
        else:
            actors.speed[i, slot], walker.waited_s = walker.pace_mps, 0.0
        if walker.is_crossing:
            count = add_obstacle(obstacles, count, actors, i, slot, FORESIGHT_S)
    return count


@inlined
def move_walkers(actors: Actors, i: int, first_slot: int, count: int) -> None:
    for slot in range(first_slot, first_slot + count):  # an empty slot has no speed
        stride_m = actors.speed[i, slot] * STEP_S
        actors.position[i, slot, 0] += actors.heading[i, slot, 0] * stride_m
        actors.position[i, slot, 1] += actors.heading[i, slot, 1] * stride_m


@inlined
def _face_goal(walker: Record, actors: Actors, i: int, slot: int, goal: Record) -> float:
    """Turn a walker towards its goal, unless it has arrived. Return how far it has to go until then."""
    dx = goal.x + walker.shift_m[0] - actors.position[i, slot, 0]
    dy = goal.y + walker.shift_m[1] - actors.position[i, slot, 1]
    distance = math.sqrt(dx * dx + dy * dy)
    if distance > ARRIVED_M:
        actors.heading[i, slot, 0], actors.heading[i, slot, 1] = dx / distance, dy / distance
    return distance - ARRIVED_M


@inlined
def _choose_goal(walker: Record, here: Record) -> None:
    """Choose the next node for a walker who has reached its goal."""
    walker.nodes_left -= 1
    walker.is_crossing = walker.nodes_left <= 0 and here.across >= 0
    if walker.is_crossing:
        onward, walker.nodes_left = here.across, walker.nodes_between
    else:
        side = 1 if here.links[0] == walker.origin else 0 if here.links[1] == walker.origin else walker.goal % 2
        onward = _neighbour(here, side)
    walker.origin, walker.goal = walker.goal, onward


@inlined
def _is_blocked(actors: Actors, i: int, slot: int, vehicles: Obstacles, count: int, stride_m: float) -> bool:
    """Return whether a stride leads into a vehicle's side. A walker in front of one walks on, or both would wait."""
    x, y, near_m = actors.position[i, slot, 0], actors.position[i, slot, 1], 1.5 * BERTH_M + stride_m
    step_x, step_y = actors.heading[i, slot, 0] * stride_m, actors.heading[i, slot, 1] * stride_m
    for word in range(count_words(count)):
        bits = bits_near(vehicles, word, x - near_m, x + near_m, y - near_m, y + near_m)
        while bits:
            index, bits = pop_box(word, bits)
            box = vehicles.boxes[index]
            dx, dy, cos, sin = x - box.x, y - box.y, box.cos, box.sin
            reach_m = box.length + (BERTH_M if actors.speed[i, box.slot] > 0.1 else 2 * actors.extent[i, slot, 0])
            if index < count and abs(dx * cos + dy * sin) < reach_m:
                aside, closer = abs(dy * cos - dx * sin), abs((dy + step_y) * cos - (dx + step_x) * sin)
                if box.width < aside and closer < min(aside - 0.01, box.width + BERTH_M):
                    return True
    return False
