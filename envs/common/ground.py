"""The height of the ground under a point, where the ground is made of level, convex quadrilaterals."""

from typing import NamedTuple

import numpy as np

from .compiling import inlined, kernel, widen
from .grid import Grid, build_grid, entries_at
from .raster import Shapes, scenes_of

CELL_M = 4.0
TOUCH_M = 0.05  # neighbouring shapes may leave a crack this wide
SPILL_M = 0.5  # at a sharp corner, that tolerance reaches farther


class Ground(NamedTuple):
    corners: np.ndarray  # these three are as in `Shapes`
    circles: np.ndarray
    heights: np.ndarray
    grid: Grid


def build_ground(shapes: Shapes, wanted: np.ndarray) -> Ground:
    """Return the ground that the shapes of some kinds make. `wanted` has a flag for each kind."""
    rows, scenes = wanted[shapes.kinds], scenes_of(shapes)
    corners = shapes.corners[rows]
    low, high = corners.min(axis=1) - SPILL_M, corners.max(axis=1) + SPILL_M
    grid = build_grid(low, high, scenes[rows], int(scenes.max()) + 1, CELL_M)
    return Ground(corners, shapes.circles[rows], shapes.heights[rows], grid)


def heights_under(positions: np.ndarray, scenes: np.ndarray, shapes: Shapes, wanted: np.ndarray) -> np.ndarray:
    """Return `height_under` for each (x, y, z). This builds the `Ground`, so it is not for use at every step."""
    heights = np.empty(len(positions))
    _heights_under(build_ground(shapes, wanted), scenes, positions, heights)
    return heights


@kernel
def _heights_under(ground: Ground, scenes: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(out)):
        out[i] = height_under(ground, scenes[i], positions[i, 0], positions[i, 1], positions[i, 2])


@inlined
def height_under(ground: Ground, scene: int, x: float, y: float, z: float) -> float:
    """Return the height nearest to z of a shape that covers (x, y), or infinity."""
    corners, circles, heights, grid = ground
    found = np.inf
    for entry in entries_at(grid, scene, x, y):
        shape = widen(grid.items[entry])
        if (
            (circles[shape, 0] - x) ** 2 + (circles[shape, 1] - y) ** 2 <= circles[shape, 2] ** 2
            and abs(heights[shape] - z) < abs(found - z)
            and _contains(corners, shape, x, y)
        ):
            found = heights[shape]
            if found == z:
                break
    return found


@inlined
def _contains(corners: np.ndarray, shape: int, x: float, y: float) -> bool:
    """A point is inside unless it lies beyond the tolerance to the left of one side, and to the right of another."""
    is_left = is_right = False
    for corner in range(4):
        x0, y0 = corners[shape, corner, 0], corners[shape, corner, 1]
        dx, dy = corners[shape, (corner + 1) & 3, 0] - x0, corners[shape, (corner + 1) & 3, 1] - y0
        cross = dx * (y - y0) - dy * (x - x0)
        is_clear = cross**2 > TOUCH_M**2 * (dx**2 + dy**2 + 1e-18)
        is_left |= is_clear & (cross < 0)
        is_right |= is_clear & (cross > 0)
    return not (is_left and is_right)
