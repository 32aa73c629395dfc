"""Giving way at junctions.

A vehicle passes a gate (see `junctions.py`) only after claiming it. A claim is granted when the vehicle is first in its
queue, its light or sign allows it, no vehicle holds a conflicting passage, and there is room beyond the junction.
This prevents deadlocks inside junctions.
"""

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from ...map.lanes import Lanes
from ...world import Lights
from .cells import members_near, rows_near
from .junctions import Junctions
from .vehicles import FIRM_BRAKE_MPS2, GENTLE_BRAKE_MPS2, LINE_GAP_M, QUEUE_PLACE_M, STANDING_MPS, Fleet, Lookahead

APPROACH_M = 12.0  # traffic gives way to the ego car once it is this near a junction
QUEUEING_M = 8.0  # but not if it stands farther back than this: it may be waiting for the vehicle that would give way
AT_GATE_M = 2.0  # the ego car still counts as entering this far past a gate, or beside it
SLOW_MPS = 1.5
RECONSIDER_STEPS = 40  # of standing, after which a vehicle may choose another way


@inlined
def find_ego_entry(
    entry: int, actors: Actors, lights: Lights, lanes: Lanes, junctions: Junctions, i: int, town: int
) -> int:
    """Return a passage that starts where the ego car enters, or has entered, a junction; else -1.

    Traffic does not know the ego car's route, so it keeps clear of every passage from that entry.

    :param entry: the answer of the step before.
    """
    x, y, cos, sin = (
        actors.position[i, 0, 0],
        actors.position[i, 0, 1],
        actors.heading[i, 0, 0],
        actors.heading[i, 0, 1],
    )
    for row in rows_near(junctions.cells, town, y, APPROACH_M + 1):
        for passage in junctions.cells.members[members_near(junctions.cells, town, row, x, APPROACH_M + 1)]:
            gate = junctions.gate[passage]
            dx, dy = x - lanes.position[gate, 0], y - lanes.position[gate, 1]
            ahead_x, ahead_y = lanes.heading[gate, 0], lanes.heading[gate, 1]
            past_m, aside_m = dx * ahead_x + dy * ahead_y, dy * ahead_x - dx * ahead_y
            if abs(aside_m) < AT_GATE_M and -APPROACH_M < past_m < AT_GATE_M and cos * ahead_x + sin * ahead_y > 0.5:
                line = junctions.line_at[gate]
                is_at_red = past_m < 0 and line >= 0 and lights.is_red[i, line]
                is_queueing = abs(actors.speed[i, 0]) < STANDING_MPS and past_m < -QUEUEING_M
                return -1 if is_at_red or is_queueing else passage
    circle = junctions.circle
    is_inside = entry >= 0 and (x - circle[entry, 0]) ** 2 + (y - circle[entry, 1]) ** 2 <= circle[entry, 2] ** 2
    return entry if is_inside else -1


@inlined
def reconsider_turn(fleet: Fleet, i: int, v: int) -> None:
    """Let a vehicle that has waited for a while draw its next turn again.

    On a full roundabout, or round a small block, every vehicle may be waiting for room that the next one holds. One of
    them has to leave by another way.
    """
    if fleet.standing_steps[i, v] % RECONSIDER_STEPS == RECONSIDER_STEPS - 1 and fleet.claim[i, v] < 0:
        fleet.dice[i, v] = (fleet.dice[i, v] * 69069 + 1) & 0x7FFFFFFF


@inlined
def is_committed(fleet: Fleet, actors: Actors, ahead: Lookahead, i: int, v: int) -> bool:
    """Return whether a vehicle has claimed the gate ahead, and is too near it to stop."""
    nose_m = ahead.gate_m - actors.extent[i, v + 1, 0]
    return fleet.claim[i, v] == ahead.gate and actors.speed[i, v + 1] ** 2 >= 2 * FIRM_BRAKE_MPS2 * nose_m


@inlined
def may_approach(
    fleet: Fleet, actors: Actors, lights: Lights, is_light: np.ndarray, line: int, gate_m: float, i: int, v: int
) -> bool:
    """Return whether a vehicle is near enough to its gate to claim it, and the signal there allows that.

    :param is_light: for each stop line of the town. `line` is the gate's, or -1.
    """
    speed, nose_m = actors.speed[i, v + 1], gate_m - actors.extent[i, v + 1, 0]
    fleet.has_stopped[i, v] |= speed < STANDING_MPS and nose_m < 2 * LINE_GAP_M
    if nose_m >= speed**2 / (2 * GENTLE_BRAKE_MPS2) + 3 * LINE_GAP_M:
        return False
    if line < 0:
        return True
    return not (lights.is_red[i, line] or lights.is_yellow[i, line]) if is_light[line] else fleet.has_stopped[i, v]


@inlined
def is_marked(matrix: np.ndarray, junction: np.ndarray, passage: int, other: int) -> bool:
    """Look up two passages in `conflicts` or `crosses_entry`. The other may be -1, or of another junction."""
    return other >= 0 and junction[other] == junction[passage] and matrix[passage, other - junction[passage]]


@inlined
def is_crossed(junctions: Junctions, held: np.ndarray, passage: int) -> bool:
    found = False
    for other in held:
        found |= is_marked(junctions.conflicts, junctions.junction, passage, other)
    return found


@inlined
def has_room_beyond(
    actors: Actors, lanes: Lanes, junctions: Junctions, held: np.ndarray, passage: int, i: int, n_slots: int
) -> bool:
    """Return whether a passage's exit has room for one more than those who head there."""
    nodes, exits, bound_there = lanes.position, junctions.exit, 1
    x, y = nodes[exits[passage], 0], nodes[exits[passage], 1]
    cos, sin = lanes.heading[exits[passage], 0], lanes.heading[exits[passage], 1]
    for other in held:
        if junctions.junction[other] == junctions.junction[passage]:
            bound_there += abs(nodes[exits[other], 0] - x) + abs(nodes[exits[other], 1] - y) < 2
    for slot in range(n_slots):
        dx, dy = actors.position[i, slot, 0] - x, actors.position[i, slot, 1] - y
        is_in_the_way = (
            abs(dy * cos - dx * sin) < 1.6 and 0 < dx * cos + dy * sin <= (bound_there + 0.3) * QUEUE_PLACE_M
        )
        if is_in_the_way and actors.is_vehicle[i, slot] and actors.speed[i, slot] < SLOW_MPS:
            return False
    return True
