"""Background vehicles, which follow lanes, turn at random, keep their distance and give way at junctions.

A vehicle passes a gate (see `junctions.py`) only after claiming it. A claim is granted when the vehicle is first in its
queue, its light or sign allows it, no vehicle holds a conflicting passage, and there is room beyond the junction.
This prevents deadlocks inside junctions.
"""

import math
from typing import NamedTuple

import numpy as np

from ....common.compiling import compiled
from ...actors import Actors
from ...map.lanes import Lanes
from ...map.stop_lines import StopLines
from ...world import Lights
from .junctions import Junctions

TURN_SIGHT_NODES = 8
SIDEWAYS_MPS2 = 3.0  # the acceleration that a bend may cause
SLOWEST_BEND_MPS = 5.0
SLOWED_BY_M = 4.0  # a vehicle has slowed down this far ahead of a bend or a lower limit, which is over a step's travel
ACCELERATION_MPS2 = 2.5
GENTLE_BRAKE_MPS2 = 3.0
FIRM_BRAKE_MPS2 = 4.5  # if stopping needs more than this, a vehicle drives through a yellow light
FULL_BRAKE_MPS2 = 8.0
GAP_M = 2.2  # to the obstacle ahead, once stopped
LINE_GAP_M = 1.0
QUEUE_PLACE_M = 7.5
SLOW_MPS = 1.5
STANDING_MPS = 0.1
TURN_SPEED_SHARE = 0.7


class Fleet(NamedTuple):
    """The state of the background vehicles, (n_envs, n_vehicles). Vehicle v is in slot v + 1 of the actors."""

    node: np.ndarray  # the last lane node that the vehicle passed
    next_node: np.ndarray  # -1 at a dead end
    along_m: np.ndarray
    dice: np.ndarray  # the state of the vehicle's own random generator, which picks its turns
    cruise_mps: np.ndarray  # where the limit is 30 km/h
    claim: np.ndarray  # the gate that it may pass, or -1
    has_stopped: np.ndarray  # at the gate ahead
    standing_steps: np.ndarray

    @classmethod
    def empty(cls, n_envs: int, n_vehicles: int) -> "Fleet":
        kinds = (np.int64, np.int64, float, np.int64, float, np.int64, np.bool_, np.int64)
        return cls(*(np.zeros((n_envs, n_vehicles), kind) for kind in kinds))


class Lookahead(NamedTuple):
    """What lies ahead of each vehicle. Distances are from the last node that it passed."""

    node: np.ndarray  # the node for which the rest was computed, or -1 to recompute it
    paths: np.ndarray  # (n_envs, n_vehicles, n_nodes, 3), as `free_distances` takes them
    gate: np.ndarray  # the first gate in sight, or -1
    gate_m: np.ndarray
    allowed_mps: np.ndarray  # by the speed limits, the bends and the second gate in sight

    @classmethod
    def empty(cls, n_envs: int, n_vehicles: int, n_nodes: int) -> "Lookahead":
        shape = n_envs, n_vehicles
        paths = np.zeros((*shape, n_nodes, 3))
        return cls(np.full(shape, -1), paths, np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape))


@compiled
def _choose(first_way: int, end_way: int, dice: int) -> tuple[int, int]:
    """Return one of a node's successors, and the next state of the vehicle's linear congruential generator.

    Only a fork advances the generator, so a copy of its state predicts the vehicle's whole path.
    """
    if end_way - first_way == 1:
        return first_way, dice
    return first_way + (dice >> 16) % (end_way - first_way), (dice * 1103515245 + 12345) & 0x7FFFFFFF


@compiled
def look_ahead(
    fleet: Fleet, actors: Actors, lanes: Lanes, junctions: Junctions, limit_scale: np.ndarray, lookahead: Lookahead
) -> None:
    """:param limit_scale: for each lane node, its speed limit divided by 30 km/h."""
    nodes, headings, step_m, first_way, ways = lanes.position, lanes.heading, lanes.step_m, lanes.first_way, lanes.ways
    seen_from, paths, gates, gates_m, allowed_mps = lookahead
    is_gate, is_vehicle = junctions.is_gate, actors.is_vehicle
    lasts, nexts, all_dice, cruise_mps = fleet.node, fleet.next_node, fleet.dice, fleet.cruise_mps
    for i in range(len(gates)):
        for v in range(gates.shape[1]):
            if not is_vehicle[i, v + 1] or seen_from[i, v] == lasts[i, v]:
                continue
            seen_from[i, v], last, dice = lasts[i, v], lasts[i, v], all_dice[i, v]
            node = nexts[i, v] if nexts[i, v] >= 0 else last
            distance, gate, gate_m = step_m[last], -1, np.inf
            cruise, straightness = cruise_mps[i, v], 1.0
            allowed_squared, before = (cruise * limit_scale[last]) ** 2, last
            for point in range(paths.shape[2]):
                paths[i, v, point, 0], paths[i, v, point, 1] = nodes[node, 0], nodes[node, 1]
                paths[i, v, point, 2] = distance
                if gate < 0 and is_gate[node]:
                    gate, gate_m = node, distance
                elif is_gate[node] and node != gate:  # it has no claim on this one yet, so it must be able to stop
                    allowed_squared = min(allowed_squared, SLOWEST_BEND_MPS**2 + 2 * GENTLE_BRAKE_MPS2 * distance)
                if point == TURN_SIGHT_NODES:
                    straightness = headings[node, 0] * headings[last, 0] + headings[node, 1] * headings[last, 1]
                braked = 2 * GENTLE_BRAKE_MPS2 * max(distance - SLOWED_BY_M, 0.0)  # the square of the speed it can shed
                if braked < allowed_squared:
                    bend = abs(headings[before, 0] * headings[node, 1] - headings[before, 1] * headings[node, 0])
                    there = (cruise * limit_scale[node]) ** 2
                    if there * bend > SIDEWAYS_MPS2:  # `bend` is in rad/m
                        there = min(there, max(SIDEWAYS_MPS2 / bend, SLOWEST_BEND_MPS**2))
                    allowed_squared = min(allowed_squared, there + braked)
                before = node
                if first_way[node + 1] > first_way[node]:
                    way, dice = _choose(first_way[node], first_way[node + 1], dice)
                    distance, node = distance + step_m[node], ways[way]
            gates[i, v], gates_m[i, v] = gate, gate_m
            turning_mps = cruise * limit_scale[last] * max(straightness, TURN_SPEED_SHARE)
            allowed_mps[i, v] = min(math.sqrt(allowed_squared), turning_mps)


@compiled
def _is_free(i: int, passage: int, fleet: Fleet, actors: Actors, lanes: Lanes, junctions: Junctions) -> bool:
    """Return whether no vehicle holds a conflicting passage, and this one's exit has room for all who head there."""
    passage_at, junction = junctions.passage_at, junctions.junction
    exits, conflicts = junctions.exit, junctions.conflicts
    nodes, position, speed, is_vehicle = lanes.position, actors.position, actors.speed, actors.is_vehicle
    lasts, claims = fleet.node, fleet.claim
    x, y, (cos, sin) = nodes[exits[passage], 0], nodes[exits[passage], 1], lanes.heading[exits[passage]]
    bound_there, room_m = 1, np.inf
    for slot in range(claims.shape[1] + 1):
        if not is_vehicle[i, slot]:
            continue
        dx, dy = position[i, slot, 0] - x, position[i, slot, 1] - y
        if speed[i, slot] < SLOW_MPS and dx * cos + dy * sin > 0 and abs(dy * cos - dx * sin) < 1.6:
            room_m = min(room_m, dx * cos + dy * sin)
        if slot > 0:
            for node in (lasts[i, slot - 1], claims[i, slot - 1]):
                held = passage_at[node] if node >= 0 else -1
                if held >= 0 and junction[held] == junction[passage]:
                    if conflicts[passage, held - junction[passage]]:
                        return False
                    bound_there += abs(nodes[exits[held], 0] - x) + abs(nodes[exits[held], 1] - y) < 2
    return room_m > (bound_there + 0.3) * QUEUE_PLACE_M


@compiled
def claim_gates(
    fleet: Fleet,
    lookahead: Lookahead,
    free_m: np.ndarray,
    ego_entry: np.ndarray,
    towns: np.ndarray,
    actors: Actors,
    lights: Lights,
    lines: StopLines,
    lanes: Lanes,
    junctions: Junctions,
) -> None:
    gates, gates_m, claims, has_stopped = lookahead.gate, lookahead.gate_m, fleet.claim, fleet.has_stopped
    speeds, extent, is_vehicle, along_m = actors.speed, actors.extent, actors.is_vehicle, fleet.along_m
    line_at, passage_at, junction = junctions.line_at, junctions.passage_at, junctions.junction
    (is_red, is_yellow), is_light, first_line = lights, lines.is_light, lines.first
    for i in range(len(gates)):
        for v in range(gates.shape[1]):
            gate, speed, nose_m = gates[i, v], speeds[i, v + 1], gates_m[i, v] - along_m[i, v] - extent[i, v + 1, 0]
            if gate < 0 or not is_vehicle[i, v + 1]:
                continue
            if claims[i, v] == gate and speed**2 >= 2 * FIRM_BRAKE_MPS2 * nose_m:
                continue  # too late to stop
            has_stopped[i, v] |= speed < STANDING_MPS and nose_m < 2 * LINE_GAP_M
            may_go = nose_m < speed**2 / (2 * GENTLE_BRAKE_MPS2) + 3 * LINE_GAP_M and free_m[i, v] > gates_m[i, v]
            line, passage = line_at[gate], passage_at[gate]
            if may_go and line >= 0:
                is_green = not (is_red[i, line] or is_yellow[i, line])
                may_go = is_green if is_light[first_line[towns[i]] + line] else has_stopped[i, v]
            if may_go and passage >= 0 and claims[i, v] != gate:
                entry = ego_entry[i]
                if entry >= 0 and junction[entry] == junction[passage]:
                    may_go = not junctions.crosses_entry[passage, entry - junction[entry]]
                may_go = may_go and _is_free(i, passage, fleet, actors, lanes, junctions)
            claims[i, v] = gate if may_go else -1


@compiled
def move_vehicles(
    fleet: Fleet, lookahead: Lookahead, free_m: np.ndarray, actors: Actors, lanes: Lanes, seconds: float
) -> None:
    """Choose each vehicle's speed, and move it."""
    lasts, nexts, along_m, dice, _, claims, has_stopped, standing_steps = fleet
    nodes, headings, step_m, first_way, ways = lanes.position, lanes.heading, lanes.step_m, lanes.first_way, lanes.ways
    position, heading, extent, speeds, is_vehicle, _ = actors
    _, _, gates, gates_m, allowed_mps = lookahead
    for i in range(len(lasts)):
        for v in range(lasts.shape[1]):
            slot = v + 1
            if not is_vehicle[i, slot]:
                continue
            room_m = free_m[i, v] - GAP_M
            if gates[i, v] != claims[i, v]:
                room_m = min(room_m, gates_m[i, v] - LINE_GAP_M)
            room_m = max(room_m - along_m[i, v] - extent[i, slot, 0], 0.0)
            speed = speeds[i, slot]
            wanted = max(allowed_mps[i, v], speed - GENTLE_BRAKE_MPS2 * seconds)
            wanted = min(
                wanted, speed + ACCELERATION_MPS2 * seconds, math.sqrt(2 * GENTLE_BRAKE_MPS2 * room_m), 3 * room_m
            )
            speeds[i, slot] = speed = max(wanted, speed - FULL_BRAKE_MPS2 * seconds)
            standing_steps[i, v] = standing_steps[i, v] + 1 if speed < STANDING_MPS else 0

            last, node, along = lasts[i, v], nexts[i, v], along_m[i, v] + speed * seconds
            while node >= 0 and along >= step_m[last]:
                along, last, node = along - step_m[last], node, -1
                if last == gates[i, v]:
                    claims[i, v], has_stopped[i, v] = -1, False
                if first_way[last + 1] > first_way[last]:
                    way, dice[i, v] = _choose(first_way[last], first_way[last + 1], dice[i, v])
                    node = ways[way]
            lasts[i, v], nexts[i, v], along_m[i, v] = last, node, along
            if node >= 0:
                share = along / step_m[last]
                for axis in range(3):
                    position[i, slot, axis] = nodes[last, axis] + share * (nodes[node, axis] - nodes[last, axis])
                cos = headings[last, 0] + share * (headings[node, 0] - headings[last, 0])
                sin = headings[last, 1] + share * (headings[node, 1] - headings[last, 1])
                norm = math.sqrt(cos**2 + sin**2) + 1e-12
                heading[i, slot, 0], heading[i, slot, 1] = cos / norm, sin / norm
