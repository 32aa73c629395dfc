"""The actors that traffic must not run into, indexed by place. The index is made anew for each decision.

The ground is cut into strips along x, and into strips along y. Each strip has a bit for every obstacle that reaches
into it, so the obstacles near a rectangle are found with a few ORs and one AND, however many there are.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ....common.compiling import inlined
from ...actors import PATH_RADIUS_M, SAME_LEVEL_M, Actors
from .records import Record, record_type

STRIP_M = 8.0
N_STRIPS = 64  # along each axis. Farther ground shares them, which only adds candidates.
WORD_BITS = 64
BOX = record_type(x=float, y=float, cos=float, sin=float, length=float, width=float, slot=np.int64)
LEG = record_type(x=float, y=float, cos=float, sin=float, start_m=float, length_m=float)  # a straight part of a path


class Obstacles(NamedTuple):
    """Scratch space for one environment."""

    boxes: np.ndarray  # (n_slots,) of `BOX`; the length and the width are halves
    strips: np.ndarray  # (n_words, 2, N_STRIPS): bit b of word w stands for box 64 w + b


def empty_obstacles(n_envs: int, n_slots: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the arrays of `Obstacles`, with a row for each environment."""
    return np.zeros((n_envs, n_slots), BOX), np.zeros((n_envs, count_words(n_slots), 2, N_STRIPS), np.int64)


@inlined
def count_words(n_boxes: int) -> int:
    return (n_boxes + WORD_BITS - 1) // WORD_BITS


@inlined
def _strips(low_m: float, high_m: float) -> range:
    first = math.floor(low_m / STRIP_M)
    return range(first, min(math.floor(high_m / STRIP_M) + 1, first + N_STRIPS))


@inlined
def add_obstacle(obstacles: Obstacles, count: int, actors: Actors, i: int, slot: int, foresight_s: float) -> int:
    """Add an actor's box, stretched over the ground that it covers in `foresight_s`. Return the new count."""
    box, strips, word, bit = obstacles.boxes[count], obstacles.strips, count // WORD_BITS, 1 << count % WORD_BITS
    if count % WORD_BITS == 0:
        for strip in range(N_STRIPS):
            strips[word, 0, strip] = strips[word, 1, strip] = 0
    cos, sin, sweep_m = actors.heading[i, slot, 0], actors.heading[i, slot, 1], actors.speed[i, slot] * foresight_s / 2
    x, y = actors.position[i, slot, 0] + cos * sweep_m, actors.position[i, slot, 1] + sin * sweep_m
    length, width = actors.extent[i, slot, 0] + abs(sweep_m), actors.extent[i, slot, 1]
    box.x, box.y, box.cos, box.sin = x, y, cos, sin
    box.length, box.width, box.slot = length, width, slot
    reach_x, reach_y = length * abs(cos) + width * abs(sin), length * abs(sin) + width * abs(cos)
    for strip in _strips(x - reach_x, x + reach_x):
        strips[word, 0, strip % N_STRIPS] |= bit
    for strip in _strips(y - reach_y, y + reach_y):
        strips[word, 1, strip % N_STRIPS] |= bit
    return count + 1


@inlined
def bits_near(obstacles: Obstacles, word: int, left: float, right: float, top: float, bottom: float) -> int:
    """Return one word's bits of the obstacles that may reach into a rectangle."""
    in_columns = in_rows = 0
    for strip in _strips(left, right):
        in_columns |= obstacles.strips[word, 0, strip % N_STRIPS]
    for strip in _strips(top, bottom):
        in_rows |= obstacles.strips[word, 1, strip % N_STRIPS]
    return in_columns & in_rows


@inlined
def pop_box(word: int, bits: int) -> tuple[int, int]:
    """Return the index of the first box among `bits`, and the other bits."""
    return word * WORD_BITS + trailing_zeros(bits), bits & (bits - 1)  # type: ignore[call-arg]


@inlined
def free_distance(obstacles: Obstacles, count: int, actors: Actors, i: int, slot: int, path: np.ndarray) -> float:
    """Return the distance along the path of the vehicle in `slot` to its first obstacle; infinity if there is none.

    :param path: at least one `LEG`.
    """
    position, free_m = actors.position, np.inf
    x, y, cos, sin = position[i, slot, 0], position[i, slot, 1], actors.heading[i, slot, 0], actors.heading[i, slot, 1]
    left, right, top, bottom = path[0].x, path[0].x, path[0].y, path[0].y
    for leg in path:
        end_x, end_y = leg.x + leg.cos * leg.length_m, leg.y + leg.sin * leg.length_m
        left, right, top, bottom = min(left, end_x), max(right, end_x), min(top, end_y), max(bottom, end_y)
    left, right, top, bottom = left - PATH_RADIUS_M, right + PATH_RADIUS_M, top - PATH_RADIUS_M, bottom + PATH_RADIUS_M
    for word in range(count_words(count)):
        bits = bits_near(obstacles, word, left, right, top, bottom)
        while bits:
            index, bits = pop_box(word, bits)
            box = obstacles.boxes[index]
            other = box.slot
            ahead_m = (position[i, other, 0] - x) * cos + (position[i, other, 1] - y) * sin
            # A walker who is alongside waits for the vehicle to pass.
            passed_m = actors.extent[i, slot, 0] + actors.extent[i, other, 0] if actors.is_walker[i, other] else 0.0
            if ahead_m > passed_m and abs(position[i, other, 2] - position[i, slot, 2]) <= SAME_LEVEL_M:
                free_m = min(free_m, _distance_to(box, path))
    return free_m


@inlined
def _distance_to(box: Record, path: np.ndarray) -> float:
    """Return the distance to a box along a path that passes within `PATH_RADIUS_M` of it; else infinity."""
    for leg in path:
        dx, dy = box.x - leg.x, box.y - leg.y
        along, across = dx * leg.cos + dy * leg.sin, dy * leg.cos - dx * leg.sin
        cos, sin = box.cos * leg.cos + box.sin * leg.sin, box.sin * leg.cos - box.cos * leg.sin
        if abs(across) >= box.length * abs(sin) + box.width * abs(cos) + PATH_RADIUS_M:
            continue
        reach_m = box.length * abs(cos) + box.width * abs(sin) + 1.0
        at_m = max(along - reach_m, 0.0)
        while at_m <= min(along + reach_m, leg.length_m):  # in steps of 1 m
            beyond = max(abs((at_m - along) * cos - across * sin) - box.length, 0.0)
            beside = max(abs((at_m - along) * sin + across * cos) - box.width, 0.0)
            if beyond**2 + beside**2 < PATH_RADIUS_M**2:
                return leg.start_m + at_m + math.sqrt(beyond**2 + beside**2)
            at_m += 1.0
    return np.inf
