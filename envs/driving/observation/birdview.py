"""Roach's birdview, heading up: road, route and lane marks, which are all of hGAIL's; then vehicles, walkers and
lights at four moments. The car itself is not drawn.
"""

import numpy as np

from ...common.raster import Pen, draw_boxes, draw_ribbons, draw_shapes
from ..map.surfaces import Kind
from ..routing.routes import Routes
from ..world import World, WorldState
from .actor_history import AGES, GREEN, ActorHistory

SPAN_M = 38.4  # 192 px at 5 px/m
BEHIND_M = 8.0
ROUTE_POINTS = 80
ROUTE_WIDTH_M = 3.2
ROAD, ROUTE, MARKS = range(3)
BROKEN = 120  # the value of a broken white line
GROUP_CHANNELS = np.array([3, 7, 11])  # the oldest of vehicles, of walkers and of lights

_PEN = Pen.of(
    len(Kind),
    fills={Kind.DRIVING: (ROAD, 255)},
    lines={Kind.MARK: (MARKS, 255), Kind.BROKEN_WHITE_MARK: (MARKS, BROKEN)},
)


def channel_names(n_channels: int) -> dict[str, int]:
    """Those of the present moment."""
    groups = dict(zip(("vehicles", "walkers", "lights"), (GROUP_CHANNELS + len(AGES) - 1).tolist()))
    return {
        name: channel
        for name, channel in ({"road": ROAD, "route": ROUTE, "marks": MARKS} | groups).items()
        if channel < n_channels
    }


def thresholds(n_channels: int) -> list[int]:
    """Half the faintest value of each channel: above this, a pixel of a generated birdview counts as drawn."""
    faintest = [255, 255, BROKEN, *[255] * 2 * len(AGES), *[GREEN] * len(AGES)]
    return [value // 2 for value in faintest[:n_channels]]


def views_from_above(state: WorldState, size: int, span_m: float, behind_m: float) -> np.ndarray:
    """For each car, the view of a square canvas that has it `behind_m` above the middle of the bottom edge."""
    views = np.empty((len(state.yaw), 6))
    views[:, :2], views[:, 2] = state.position[:, :2], state.yaw
    views[:, 3:] = size / span_m, size / 2, size * (1 - behind_m / span_m)
    return views


def draw_birdviews(
    out: np.ndarray,
    indices: np.ndarray,
    world: World,
    routes: Routes,
    sightings: ActorHistory | None,
    steps: np.ndarray,
) -> None:
    """Draw into these rows of `out`, uint8 (n, channels, size, size). It has 15 channels if there are sightings."""
    views = views_from_above(world.state, out.shape[-1], SPAN_M, BEHIND_M)
    draw_shapes(out, indices, views, world.state.town, world.ground, _PEN)
    first = routes.progress.point
    last = np.minimum(first + ROUTE_POINTS - 1, routes.progress.last_point)
    draw_ribbons(out, indices, views, routes.points, first, last, ROUTE_WIDTH_M, ROUTE, 255)
    if sightings is not None:
        for moment, age in enumerate(AGES):
            frames = sightings.frames(steps, age)
            draw_boxes(out, indices, views, sightings.boxes, sightings.counts, frames, GROUP_CHANNELS + moment)
