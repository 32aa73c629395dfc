"""Giving way at junctions.

A vehicle passes a gate (see `junctions.py`) only after claiming it. A claim is granted when the vehicle is first in its
queue, its light or sign allows it, no vehicle holds a conflicting passage, and there is room beyond the junction.
This prevents deadlocks inside junctions.
"""

import numpy as np

from ....common.compiling import inlined, widen
from ....common.grid import entries_at
from ...actors import Actors
from .junctions import APPROACH_M, Junctions
from .records import Record
from .vehicles import QUEUE_PLACE_M, STANDING_MPS

QUEUEING_M = 8.0  # traffic gives no way to an ego car that stands farther back: it may be waiting for that very traffic
AT_GATE_M = 2.0  # the ego car still counts as entering this far past a gate, or beside it
SLOW_MPS = 1.5
RECONSIDER_STEPS = 40  # of standing, after which a vehicle may choose another way


@inlined
def find_ego_entry(
    entry: int, actors: Actors, i: int, town: int, is_red: np.ndarray, nodes: np.ndarray, junctions: Junctions
) -> int:
    """Return a passage that starts where the ego car enters, or has entered, a junction; else -1.

    Traffic does not know the ego car's route, so it keeps clear of every passage from that entry.

    :param entry: the answer before.
    """
    x, y = actors.position[i, 0, 0], actors.position[i, 0, 1]
    for item in entries_at(junctions.grid, town, x, y):
        passage = widen(junctions.grid.items[item])
        gate = nodes[junctions.passages[passage].gate]
        past_m = (x - gate.x) * gate.cos + (y - gate.y) * gate.sin
        is_in_line = abs((y - gate.y) * gate.cos - (x - gate.x) * gate.sin) < AT_GATE_M
        is_aligned = actors.heading[i, 0, 0] * gate.cos + actors.heading[i, 0, 1] * gate.sin > 0.5
        if is_in_line and is_aligned and -APPROACH_M < past_m < AT_GATE_M:
            is_at_red = past_m < 0 and gate.line >= 0 and is_red[i, gate.line]
            is_queueing = abs(actors.speed[i, 0]) < STANDING_MPS and past_m < -QUEUEING_M
            return -1 if is_at_red or is_queueing else passage
    if entry < 0:
        return -1
    circle = junctions.passages[entry]
    return entry if (x - circle.x) ** 2 + (y - circle.y) ** 2 <= circle.radius_m**2 else -1


@inlined
def reconsider_turn(vehicle: Record, decision_steps: int) -> None:
    """Let a vehicle that has waited for a while draw its next turn again.

    On a full roundabout, or round a small block, every vehicle may be waiting for room that the next one holds. One of
    them has to leave by another way.
    """
    if vehicle.standing_steps % RECONSIDER_STEPS >= RECONSIDER_STEPS - decision_steps and vehicle.claim < 0:
        vehicle.dice = (vehicle.dice * 69069 + 1) & 0x7FFFFFFF


@inlined
def _is_marked(matrix: np.ndarray, passages: np.ndarray, passage: int, other: int) -> bool:
    """Look up two passages in `conflicts` or `crosses_entry`. The other may be -1, or of another junction."""
    first = passages[passage].junction
    return other >= 0 and passages[other].junction == first and matrix[passage, other - first]


@inlined
def crosses_ego(junctions: Junctions, passage: int, episode: Record) -> bool:
    return _is_marked(junctions.crosses_entry, junctions.passages, passage, episode.ego_entry)


@inlined
def crosses_traffic(junctions: Junctions, passage: int, held: np.ndarray, reserved: int) -> bool:
    """:param reserved: a passage that is kept free for a vehicle that has waited long, or -1."""
    found = _is_marked(junctions.conflicts, junctions.passages, passage, reserved)
    for other in held:
        found |= _is_marked(junctions.conflicts, junctions.passages, passage, other)
    return found


@inlined
def has_room_beyond(
    actors: Actors, i: int, n_slots: int, nodes: np.ndarray, passages: np.ndarray, passage: int, held: np.ndarray
) -> bool:
    """Return whether a passage's exit has room for one more than those who head there."""
    end, bound_there = nodes[passages[passage].exit], 1
    for other in held:
        if passages[other].junction == passages[passage].junction:
            its_end = nodes[passages[other].exit]
            bound_there += abs(its_end.x - end.x) + abs(its_end.y - end.y) < 2
    for slot in range(n_slots):
        dx, dy = actors.position[i, slot, 0] - end.x, actors.position[i, slot, 1] - end.y
        is_in_the_lane = abs(dy * end.cos - dx * end.sin) < 1.6 and actors.is_vehicle[i, slot]
        is_near = is_in_the_lane and 0 < dx * end.cos + dy * end.sin <= (bound_there + 0.3) * QUEUE_PLACE_M
        if is_near and actors.speed[i, slot] < SLOW_MPS:
            return False
    return True
