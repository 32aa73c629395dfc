"""hGAIL's birdview: road, route and lane marks from above, heading up. The car itself is not drawn."""

import numpy as np

from ..raster import Pen, draw_ribbons, draw_shapes
from .routes import Routes
from .surfaces import Kind
from .world import World, WorldState

SPAN_M = 38.4  # 192 px at 5 px/m
BEHIND_M = 8.0
ROUTE_POINTS = 80
ROUTE_WIDTH_M = 3.2
ROAD, ROUTE, MARKS = range(3)
N_CHANNELS = 3

_PEN = Pen.of(
    len(Kind), fills={Kind.DRIVING: (ROAD, 255)}, lines={Kind.MARK: (MARKS, 255), Kind.BROKEN_WHITE_MARK: (MARKS, 120)}
)


def views_from_above(state: WorldState, size: int, span_m: float, behind_m: float) -> np.ndarray:
    """For each car, the view of a square canvas that has it `behind_m` above the middle of the bottom edge."""
    views = np.empty((len(state.yaw), 6))
    views[:, :2], views[:, 2] = state.position[:, :2], state.yaw
    views[:, 3:] = size / span_m, size / 2, size * (1 - behind_m / span_m)
    return views


def draw_birdviews(out: np.ndarray, indices: np.ndarray, world: World, routes: Routes) -> None:
    """Draw into these rows of `out`, uint8 (n, channels, size, size)."""
    views = views_from_above(world.state, out.shape[-1], SPAN_M, BEHIND_M)
    draw_shapes(out, indices, views, world.state.town, world.ground, _PEN)
    first = routes.progress.point
    last = np.minimum(first + ROUTE_POINTS - 1, routes.progress.last_point)
    draw_ribbons(out, indices, views, routes.points, first, last, ROUTE_WIDTH_M, ROUTE, 255)
