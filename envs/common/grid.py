"""A spatial hash: the things near a point are found in a time that does not depend on the size of the scene."""

import math
from typing import NamedTuple

import numpy as np

from .compiling import inlined, kernel


class Grid(NamedTuple):
    """A square of cells for each scene, which repeats across the plane. So a cell may also list things far away."""

    first: np.ndarray  # cell c lists items[first[c]:first[c + 1]], in ascending order
    items: np.ndarray
    cell_m: float
    bits: int  # a scene's square has 2**bits cells a side


def build_grid(low: np.ndarray, high: np.ndarray, scenes: np.ndarray, n_scenes: int, cell_m: float) -> Grid:
    """List each item in every cell that its box touches. `low` and `high` are the boxes' corners, (n, 2) m."""
    starts, ends = (np.floor(corner / cell_m).astype(np.int64, order="C") for corner in (low, high))
    sizes, scenes = ends - starts + 1, scenes.astype(np.int64)
    most_entries = np.bincount(scenes, sizes.prod(axis=1)).max(initial=1)
    bits = min(math.ceil(math.log(most_entries, 4)), 11)  # about a cell for each entry, so that few places share one
    sizes, first = np.minimum(sizes, 1 << bits), np.zeros((n_scenes << 2 * bits) + 1, np.int32)
    _enter(starts, sizes, scenes, bits, first[1:], np.empty(0, np.int32))
    np.cumsum(first, out=first)
    items = np.empty(first[-1], np.int32)
    _enter(starts, sizes, scenes, bits, first.copy(), items)
    return Grid(first, items, float(cell_m), bits)


def grid_of_points(points: np.ndarray, reach_m: float | np.ndarray, first: np.ndarray, cell_m: float) -> Grid:
    """Return a grid that finds the points within `reach_m`. Scene s has the rows first[s]:first[s + 1] of `points`."""
    scenes, reach_m = np.repeat(np.arange(len(first) - 1), np.diff(first)), np.reshape(reach_m, (-1, 1))
    return build_grid(points[:, :2] - reach_m, points[:, :2] + reach_m, scenes, len(first) - 1, cell_m)


@inlined
def entries_at(grid: Grid, scene: int, x: float, y: float) -> range:
    """Return the entries of `grid.items` that list every item whose box covers (x, y), and some others of the scene."""
    cell = _cell(scene, math.floor(x / grid.cell_m), math.floor(y / grid.cell_m), grid.bits)
    return range(np.int64(grid.first[cell]), np.int64(grid.first[cell + 1]))


@inlined
def _cell(scene: int, column: int, row: int, bits: int) -> int:
    mask = (1 << bits) - 1
    return (((scene << bits) + (row & mask)) << bits) + (column & mask)


@kernel
def _enter(
    starts: np.ndarray, sizes: np.ndarray, scenes: np.ndarray, bits: int, cursors: np.ndarray, items: np.ndarray
) -> None:
    """Write each item at the cursors of its cells, and advance them. With empty `items`, this only counts."""
    for item in range(len(scenes)):
        for row in range(starts[item, 1], starts[item, 1] + sizes[item, 1]):
            for column in range(starts[item, 0], starts[item, 0] + sizes[item, 0]):
                cell = _cell(scenes[item], column, row, bits)
                if len(items):
                    items[cursors[cell]] = item
                cursors[cell] += 1
