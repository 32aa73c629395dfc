"""Fixed points sorted into square cells, so that finding those near a place costs the same in a town of any size."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined

CELL_M = 16.0
MOST_CELLS = 1000  # along a side; a larger town gets larger cells


class Cells(NamedTuple):
    """The cells of several towns, row after row. Cell c holds the points members[first[c]:first[c + 1]]."""

    frame: np.ndarray  # (n_towns, 3): the least x and y, and the cells to a metre
    shape: np.ndarray  # (n_towns, 3): the first cell, and the numbers of columns and of rows
    first: np.ndarray
    members: np.ndarray


def build_cells(positions: np.ndarray, first_point: np.ndarray) -> Cells:
    """:param first_point: town t has the points positions[first_point[t]:first_point[t + 1]]."""
    frames, shapes, cell_of, n_cells = [], [], np.empty(len(positions), np.int64), 0
    for start, end in pairwise(first_point):
        points = positions[start:end, :2] if end > start else np.zeros((1, 2))
        corner, per_m = points.min(axis=0), 1 / max(CELL_M, np.ptp(points, axis=0).max() / MOST_CELLS)
        columns, rows = ((points - corner) * per_m).astype(np.int64).T
        n_columns, n_rows = columns.max() + 1, rows.max() + 1
        cell_of[start:end] = n_cells + rows * n_columns + columns
        frames.append((*corner, per_m))
        shapes.append((n_cells, n_columns, n_rows))
        n_cells += n_columns * n_rows
    members = np.argsort(cell_of, kind="stable")
    return Cells(np.array(frames), np.array(shapes), np.searchsorted(cell_of[members], np.arange(n_cells + 1)), members)


@inlined
def _span(cells: Cells, town: int, axis: int, centre_m: float, radius_m: float) -> tuple[int, int]:
    offset_m, per_m, count = centre_m - cells.frame[town, axis], cells.frame[town, 2], cells.shape[town, 1 + axis]
    start, end = int((offset_m - radius_m) * per_m), int((offset_m + radius_m) * per_m + 1)
    return min(max(start, 0), count), min(max(end, 0), count)


@inlined
def rows_near(cells: Cells, town: int, y: float, radius_m: float) -> range:
    start, end = _span(cells, town, 1, y, radius_m)
    return range(start, end)


@inlined
def members_near(cells: Cells, town: int, row: int, x: float, radius_m: float) -> slice:
    """Return the part of `members` with one row's points within `radius_m` of x, and some that lie a little farther."""
    start, end = _span(cells, town, 0, x, radius_m)
    row_start = cells.shape[town, 0] + row * cells.shape[town, 1]
    return slice(cells.first[row_start + start], cells.first[row_start + end])
