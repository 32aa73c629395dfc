"""Roach's birdview, heading up, without the ego car.

The first three channels, hGAIL's, are road, route and lane marks. Four each of vehicles, walkers and lights may follow.
"""

import numpy as np

from ...common.raster import Pen, draw_boxes, draw_ribbons, draw_shapes
from ..map.surfaces import SurfaceKind
from ..routing.tracker import RouteTracker
from ..world import World, WorldState
from .actor_history import AGES, GREEN, ActorHistory

SPAN_M = 38.4  # 192 px at 5 px/m
BEHIND_M = 8.0
ROUTE_POINTS = 80
ROUTE_WIDTH_M = 3.2
ROAD, ROUTE, MARKS = range(3)
BROKEN = 120  # the value of a broken white line
GROUP_CHANNELS = np.array([3, 7, 11])  # the first, and oldest, channel of vehicles, of walkers and of lights

_PEN = Pen.of(
    len(SurfaceKind),
    fills={SurfaceKind.DRIVING: (ROAD, 255)},
    lines={SurfaceKind.MARK: (MARKS, 255), SurfaceKind.BROKEN_WHITE_MARK: (MARKS, BROKEN)},
)


def channel_names(n_channels: int) -> dict[str, int]:
    """Return the index of each channel that shows the present, by name."""
    newest = dict(zip(("vehicles", "walkers", "lights"), (GROUP_CHANNELS + len(AGES) - 1).tolist()))
    channels = {"road": ROAD, "route": ROUTE, "marks": MARKS} | newest
    return {name: channel for name, channel in channels.items() if channel < n_channels}


def thresholds(n_channels: int) -> list[int]:
    """Return half of each channel's faintest value. Above it, a pixel of a generated birdview counts as drawn."""
    faintest = [255, 255, BROKEN, *[255] * 2 * len(AGES), *[GREEN] * len(AGES)]
    return [value // 2 for value in faintest[:n_channels]]


def views_from_above(state: WorldState, size: int, span_m: float, behind_m: float) -> np.ndarray:
    """Return each car's view of a square canvas, with the car `behind_m` above the middle of the bottom edge."""
    views = np.empty((len(state.yaw), 6))
    views[:, :2], views[:, 2] = state.position[:, :2], state.yaw
    views[:, 3:] = size / span_m, size / 2, size * (1 - behind_m / span_m)
    return views


def draw_birdviews(
    out: np.ndarray,
    indices: np.ndarray,
    world: World,
    routes: RouteTracker,
    history: ActorHistory | None,
    steps: np.ndarray,
) -> None:
    """Draw into these rows of `out`, uint8 (n, channels, size, size): 15 channels with a history, else 3."""
    views = views_from_above(world.state, out.shape[-1], SPAN_M, BEHIND_M)
    draw_shapes(out, indices, views, world.state.town, world.ground, _PEN)
    first = routes.progress.point
    last = np.minimum(first + ROUTE_POINTS - 1, routes.progress.last_point)
    draw_ribbons(out, indices, views, routes.points, first, last, ROUTE_WIDTH_M, ROUTE, 255)
    if history is not None:
        for moment, age in enumerate(AGES):
            frames = history.frames(steps, age)
            draw_boxes(out, indices, views, history.boxes, history.counts, frames, GROUP_CHANNELS + moment)
