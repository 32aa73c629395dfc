"""Procedural living rooms made of boxes. A room spans from the origin to its `size_m`."""

from functools import cache
from typing import NamedTuple

import numpy as np

GROUPS = ("train", "validation", "test")
MAX_BOXES = 64
N_SHELL = 6  # the first boxes: the floor, the ceiling and the walls
WALL_M = 1.0  # so thick that nothing passes through in one step
# The minimum and maximum (width along the wall, depth, height), m.
_AT_THE_WALLS = {
    "sofa": ((1.6, 0.8, 0.7), (2.4, 1.0, 0.9)),
    "armchair": ((0.7, 0.7, 0.7), (1.0, 0.9, 1.1)),
    "shelves": ((0.8, 0.3, 1.6), (1.8, 0.45, 2.2)),
    "sideboard": ((1.0, 0.4, 0.5), (2.0, 0.55, 1.0)),
    "lamp": ((0.25, 0.25, 1.4), (0.4, 0.4, 1.8)),
}
_TABLE = ((0.6, 0.6, 0.4), (1.6, 1.6, 0.8))


class Room(NamedTuple):
    size_m: np.ndarray  # (3,)
    boxes: np.ndarray  # (m, 2, 3): the low and the high corner
    colours: np.ndarray  # (m, 3)
    n_solid: int  # the first n_solid boxes collide; the rest are only drawn: rugs, pictures and ornaments


@cache
def make_room(group: str, number: int) -> Room:
    rng = np.random.default_rng([GROUPS.index(group), number])
    size = rng.uniform((4.5, 4.0, 2.5), (9.0, 7.5, 3.1))
    furniture: list[np.ndarray] = []
    for _ in range(rng.integers(9, 15)):
        least, most = list(_AT_THE_WALLS.values())[rng.integers(len(_AT_THE_WALLS))]
        _add_if_free(furniture, _at_a_wall(size, rng.uniform(least, most), 0.0, rng))
    for _ in range(rng.integers(1, 4)):
        _add_if_free(furniture, _in_the_middle(size, rng.uniform(*_TABLE), 0.0, rng))
    ornaments = [_standing_on(piece, rng) for piece in furniture if rng.uniform() < 0.7]
    drop = rng.uniform(0.1, 0.45)
    furniture.append(_in_the_middle(size, np.array([0.45, 0.45, drop]), size[2] - drop, rng))  # a hanging lamp
    flat = [_in_the_middle(size, rng.uniform((1.2, 1.2, 0.01), (2.2, 2.2, 0.01)), 0.0, rng)]
    for layer in range(1, rng.integers(6, 12)):  # each a little thicker, so that none lie in one plane
        extent = rng.uniform((0.3, 0.004 * layer, 0.3), (1.5, 0.004 * layer, 1.1))
        flat.append(_at_a_wall(size, extent, rng.uniform(0.9, 1.4), rng))

    boxes = np.array([*_shell(size), *furniture, *ornaments, *flat])
    greys = rng.uniform(50, 220, (len(boxes), 1))
    colours = greys * rng.uniform(0.6, 1.25, (len(boxes), 3))
    colours[0] = rng.uniform(80, 190) * rng.uniform((1.0, 0.75, 0.5), (1.1, 0.95, 0.95))
    colours[1] = rng.uniform(205, 245)
    colours[2:N_SHELL] = rng.uniform(150, 230) * rng.uniform(0.85, 1.1, 3) * rng.uniform(0.93, 1.0, (4, 1))
    return Room(size, boxes, colours, N_SHELL + len(furniture))


def _shell(size: np.ndarray) -> list[np.ndarray]:
    slabs = []
    for axis in (2, 0, 1):
        for low in (-WALL_M, size[axis]):
            slabs.append(slab := np.array([np.full(3, -WALL_M), size + WALL_M]))
            slab[:, axis] = low, low + WALL_M
    return slabs


def _at_a_wall(size: np.ndarray, extent: np.ndarray, height_m: float, rng: np.random.Generator) -> np.ndarray:
    across, side = rng.integers(2, size=2)
    extent = extent if across == 1 else extent[[1, 0, 2]]
    low = np.array([*rng.uniform(0, size[:2] - extent[:2]), height_m])
    low[across] = side * (size[across] - extent[across])
    return np.array([low, low + extent])


def _in_the_middle(size: np.ndarray, extent: np.ndarray, height_m: float, rng: np.random.Generator) -> np.ndarray:
    low = np.array([*rng.uniform(0.9, size[:2] - extent[:2] - 0.9), height_m])
    return np.array([low, low + extent])


def _standing_on(piece: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """An ornament about as large as a thrown object, so that size alone does not identify the object."""
    extent = rng.uniform(0.07, 0.24, 3)
    low = np.array([*rng.uniform(piece[0, :2], piece[1, :2] - extent[:2]), piece[1, 2]])
    return np.array([low, low + extent])


def _add_if_free(furniture: list[np.ndarray], box: np.ndarray) -> None:
    if not any((box[0] < other[1]).all() and (other[0] < box[1]).all() for other in furniture):
        furniture.append(box)
