"""Background vehicles, which follow lanes, turn at random and keep their distance."""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from ...map.lanes import Lanes
from ...world import SPEED_LIMIT_MPS, STEP_S
from .dice import choose_way, integer, uniform
from .pieces import Pieces

CRUISE_MPS = (5.0, 7.0)  # CARLA's traffic drives at 70% of the usual limit of 30 km/h
BRISK_CRUISE_MPS = (0.8 * SPEED_LIMIT_MPS, SPEED_LIMIT_MPS)  # with `env.speed_limits`, which scales it
VEHICLE_EXTENTS_M = np.linspace((1.85, 0.85), (2.5, 1.08), 8)  # from a small car to a large one
MIN_SIGHT_M, SIGHT_S = 6.5, 1.5  # a slow vehicle need not look far, and most of them stand
TURN_SIGHT_M = 8.5
TURN_SPEED_SHARE = 0.7
SIDEWAYS_MPS2 = 3.0  # the acceleration that a bend may cause
SLOWEST_BEND_MPS = 5.0
SLOWED_BY_M = 3.5  # a vehicle has slowed down this far ahead of a bend or a lower limit, which is over a step's travel
ACCELERATION_MPS2 = 2.5
GENTLE_BRAKE_MPS2 = 3.0
FIRM_BRAKE_MPS2 = 4.5  # if stopping needs more than this, a vehicle drives through a yellow light
FULL_BRAKE_MPS2 = 8.0
GAP_M = 2.2  # to the obstacle ahead, once stopped
LINE_GAP_M = 1.0
QUEUE_PLACE_M = 7.5
STANDING_MPS = 0.1
SHORTEST_PIECE_M = 1e-3  # added to each piece, so that a loop of microscopic ones ends the view too
GIVE_UP_STEPS = round(300 / STEP_S)  # a vehicle that has stood this long is taken away


class Fleet(NamedTuple):
    """The state of the background vehicles, (n_envs, n_vehicles). Vehicle v is in slot v + 1 of the actors."""

    node: np.ndarray  # the last lane node that the vehicle passed
    next_node: np.ndarray  # -1 past a dead end, where it drives straight on
    along_m: np.ndarray
    dice: np.ndarray  # the state of the vehicle's own random generator, which picks its turns
    cruise_mps: np.ndarray  # where the limit is 30 km/h
    haste: np.ndarray  # times `cruise_mps`, up to the limit; local traffic uses it to stay near the ego car
    claim: np.ndarray  # the gate that it may pass, or -1
    has_stopped: np.ndarray  # at the gate ahead
    standing_steps: np.ndarray
    is_new: np.ndarray  # it has just appeared in motion, and takes at once the speed that is safe there

    @classmethod
    def empty(cls, n_envs: int, n_vehicles: int) -> "Fleet":
        kinds = (np.int32, np.int32, float, np.int32, float, float, np.int32, np.bool_, np.int32, np.bool_)
        fleet = cls(*(np.zeros((n_envs, n_vehicles), kind) for kind in kinds))
        fleet.haste[:] = 1
        return fleet


class Lookahead(NamedTuple):
    """What lies ahead of one vehicle. Distances are from its centre."""

    n_legs: int  # of its path
    gate: int  # the first gate in sight, or -1
    gate_m: float
    allowed_mps: float  # by the speed limits, the bends and the second gate in sight


@inlined
def draw_vehicle(
    fleet: Fleet, actors: Actors, seeds: np.ndarray, i: int, v: int, cruise_mps: tuple[float, float]
) -> None:
    """Give a vehicle a random size, cruising speed and sequence of turns."""
    fleet.dice[i, v] = integer(seeds, i, 0, 2**31)
    fleet.cruise_mps[i, v] = uniform(seeds, i, cruise_mps[0], cruise_mps[1])
    size = integer(seeds, i, 0, len(VEHICLE_EXTENTS_M))
    actors.extent[i, v + 1, 0], actors.extent[i, v + 1, 1] = VEHICLE_EXTENTS_M[size, 0], VEHICLE_EXTENTS_M[size, 1]


@inlined
def place_vehicle(fleet: Fleet, actors: Actors, lanes: Lanes, i: int, v: int, node: int) -> None:
    """Put a vehicle at rest on a node that has one successor."""
    fleet.node[i, v], fleet.next_node[i, v], fleet.along_m[i, v] = node, lanes.ways[lanes.first_way[node]], 0.0
    fleet.claim[i, v], fleet.has_stopped[i, v], fleet.standing_steps[i, v] = -1, False, 0
    fleet.haste[i, v], fleet.is_new[i, v] = 1.0, False
    for axis in range(3):
        actors.position[i, v + 1, axis] = lanes.position[node, axis]
    actors.heading[i, v + 1, 0], actors.heading[i, v + 1, 1] = lanes.heading[node, 0], lanes.heading[node, 1]
    actors.speed[i, v + 1], actors.is_vehicle[i, v + 1] = 0.0, True


@inlined
def sight_m(speed_mps: float) -> float:
    """Return how far a vehicle looks: far enough to stop gently."""
    return MIN_SIGHT_M + speed_mps * max(SIGHT_S, speed_mps * (0.5 / GENTLE_BRAKE_MPS2))


@inlined
def look_ahead(
    fleet: Fleet, actors: Actors, lanes: Lanes, pieces: Pieces, is_gate: np.ndarray, path: np.ndarray, i: int, v: int
) -> Lookahead:
    """Follow a vehicle's way along the lanes. Write to `path` the legs on which it must look out for obstacles."""
    last, node, dice, speed = fleet.node[i, v], fleet.next_node[i, v], fleet.dice[i, v], actors.speed[i, v + 1]
    cos, sin = actors.heading[i, v + 1, 0], actors.heading[i, v + 1, 1]
    cruise = min(fleet.cruise_mps[i, v] * fleet.haste[i, v], SPEED_LIMIT_MPS)
    top_mps = cruise * pieces.table[pieces.piece_at[last]]["limit_scale"]
    path_m, view_m = sight_m(speed), sight_m(max(speed, top_mps))
    distance = lanes.step_m[last] - fleet.along_m[i, v] if node >= 0 else 0.0
    n_legs, gate, gate_m, allowed_squared, straightness = 0, -1, np.inf, top_mps**2, 1.0
    while node >= 0 and distance < view_m and n_legs < len(path) - 1:
        piece, offset_m = pieces.table[pieces.piece_at[node]], pieces.offset_m[node]
        length_m = piece["length_m"] - offset_m
        if distance < path_m:
            x, y = piece["x"] + piece["cos"] * offset_m, piece["y"] + piece["sin"] * offset_m
            _set_leg(path[n_legs], x, y, piece["cos"], piece["sin"], distance, min(length_m, path_m - distance))
            n_legs += 1
        if is_gate[node] and gate < 0:
            gate, gate_m = node, distance
        elif is_gate[node]:  # it has no claim on this one yet, so it must be able to stop
            allowed_squared = min(allowed_squared, SLOWEST_BEND_MPS**2 + 2 * GENTLE_BRAKE_MPS2 * distance)
        if distance < TURN_SIGHT_M:
            straightness = piece["cos"] * cos + piece["sin"] * sin
        there = (cruise * piece["limit_scale"]) ** 2
        if there * piece["bend"] > SIDEWAYS_MPS2:
            there = min(there, max(SIDEWAYS_MPS2 / piece["bend"], SLOWEST_BEND_MPS**2))
        allowed_squared = min(allowed_squared, there + 2 * GENTLE_BRAKE_MPS2 * max(distance - SLOWED_BY_M, 0.0))
        distance += length_m
        if distance < view_m:
            node, dice = _node_after(lanes, piece["last_node"], dice)
            distance += SHORTEST_PIECE_M
    if n_legs == 0:  # past a dead end
        _set_leg(path[0], actors.position[i, v + 1, 0], actors.position[i, v + 1, 1], cos, sin, 0.0, path_m)
        n_legs = 1
    elif node < 0:
        path[n_legs - 1]["length_m"] = path_m - path[n_legs - 1]["start_m"]
    allowed_mps = min(math.sqrt(allowed_squared), top_mps * max(straightness, TURN_SPEED_SHARE))
    return Lookahead(n_legs, gate, gate_m, allowed_mps)


@inlined
def _set_leg(leg: np.void, x: float, y: float, cos: float, sin: float, start_m: float, length_m: float) -> None:
    leg["x"], leg["y"], leg["cos"], leg["sin"], leg["start_m"], leg["length_m"] = x, y, cos, sin, start_m, length_m


@inlined
def _node_after(lanes: Lanes, node: int, dice: int) -> tuple[int, int]:
    """Return the node that a vehicle takes next, or -1 at a dead end, and its dice after that."""
    if lanes.first_way[node + 1] == lanes.first_way[node]:
        return -1, dice
    way, dice = choose_way(lanes.first_way[node], lanes.first_way[node + 1], dice)
    return lanes.ways[way], dice


@inlined
def choose_speed(fleet: Fleet, actors: Actors, ahead: Lookahead, free_m: float, i: int, v: int) -> float:
    speed, room_m = actors.speed[i, v + 1], free_m - GAP_M
    if ahead.gate != fleet.claim[i, v]:
        room_m = min(room_m, ahead.gate_m - LINE_GAP_M)
    room_m = max(room_m - actors.extent[i, v + 1, 0], 0.0)
    safe_mps = min(math.sqrt(2 * GENTLE_BRAKE_MPS2 * room_m), 3 * room_m)
    if fleet.is_new[i, v]:
        fleet.is_new[i, v] = False
        return min(speed, ahead.allowed_mps, safe_mps)
    wanted = min(max(ahead.allowed_mps, speed - GENTLE_BRAKE_MPS2 * STEP_S), speed + ACCELERATION_MPS2 * STEP_S)
    return max(min(wanted, safe_mps), speed - FULL_BRAKE_MPS2 * STEP_S)


@inlined
def move_vehicle(fleet: Fleet, actors: Actors, lanes: Lanes, is_gate: np.ndarray, speed: float, i: int, v: int) -> None:
    slot, nodes, headings, step_m = v + 1, lanes.position, lanes.heading, lanes.step_m
    actors.speed[i, slot] = speed
    fleet.standing_steps[i, v] = fleet.standing_steps[i, v] + 1 if speed < STANDING_MPS else 0
    last, node, along_m = fleet.node[i, v], fleet.next_node[i, v], fleet.along_m[i, v] + speed * STEP_S
    while node >= 0 and along_m >= step_m[last]:
        along_m, last = along_m - step_m[last], node
        if is_gate[last]:
            fleet.claim[i, v], fleet.has_stopped[i, v] = -1, False
        node, fleet.dice[i, v] = _node_after(lanes, last, fleet.dice[i, v])
    fleet.node[i, v], fleet.next_node[i, v], fleet.along_m[i, v] = last, node, along_m
    if node < 0:
        for axis in range(2):
            actors.position[i, slot, axis] = nodes[last, axis] + along_m * actors.heading[i, slot, axis]
        return
    share = along_m / step_m[last]
    for axis in range(3):
        actors.position[i, slot, axis] = nodes[last, axis] + share * (nodes[node, axis] - nodes[last, axis])
    cos = headings[last, 0] + share * (headings[node, 0] - headings[last, 0])
    sin = headings[last, 1] + share * (headings[node, 1] - headings[last, 1])
    scale = 1 / (math.sqrt(cos**2 + sin**2) + 1e-12)
    actors.heading[i, slot, 0], actors.heading[i, slot, 1] = cos * scale, sin * scale
