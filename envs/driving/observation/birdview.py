"""Roach's birdview, heading up, without the ego car.

The first three channels, hGAIL's, are road, route and lane marks. Four each of vehicles, walkers and lights may follow.
"""

import numpy as np

from ...common.raster import Pen, draw_boxes, draw_ribbons, draw_shapes
from ..map.surfaces import SurfaceKind, Surfaces, index_towns
from ..map.towns import Town
from ..routing.tracker import RouteTracker
from ..world import World, WorldState
from .actor_history import AGES, GREEN, ActorHistory

ROACH_SIZE = 192
SPAN_M = 38.4  # 192 px at 5 px/m
BEHIND_M = 8.0
ROUTE_POINTS = 80
ROUTE_WIDTH_M = 3.2
# Roach's maps have lines of 1 px. It turns them with bilinear interpolation and keeps every pixel above 0, so each
# pixel of a line grows to a square of 2 px.
BORDER_WIDTH_M = 0.4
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


class BirdviewPainter:
    """Draws the birdviews of a world, at one size and with one kind of lane marks."""

    def __init__(self, world: World, size: int, lane_marks: str) -> None:
        self.world, self.size = world, size
        self._shapes, self._pen = world.ground, _PEN
        if lane_marks == "borders":
            self._shapes = index_towns([_road_and_borders(town) for town in world.towns])
            # A pixel of a smaller birdview shows a line if any of the pixels of Roach's that it stands for would.
            margin_px = max(1 - size / ROACH_SIZE, 0.0) / 2
            self._pen = _PEN._replace(brush_m=BORDER_WIDTH_M, margin_px=margin_px)

    def draw(
        self,
        out: np.ndarray,
        indices: np.ndarray,
        routes: RouteTracker,
        history: ActorHistory | None,
        steps: np.ndarray,
    ) -> None:
        """Draw into these rows of `out`, uint8 (n, channels, size, size): 15 channels with a history, else 3."""
        views = views_from_above(self.world.state, self.size, SPAN_M, BEHIND_M)
        draw_shapes(out, indices, views, self.world.state.town, self._shapes, self._pen)
        first = routes.progress.point
        last = np.minimum(first + ROUTE_POINTS - 1, routes.progress.last_point)
        draw_ribbons(out, indices, views, routes.points, first, last, ROUTE_WIDTH_M, ROUTE, 255)
        if history is not None:
            for moment, age in enumerate(AGES):
                frames = history.frames(steps, age)
                draw_boxes(out, indices, views, history.boxes, history.counts, frames, GROUP_CHANNELS + moment)


def _road_and_borders(town: Town) -> Surfaces:
    is_road = town.surfaces.kinds == SurfaceKind.DRIVING
    fields = zip(town.surfaces, town.lane_borders)
    return Surfaces(*(np.concatenate([ground[is_road], lines]) for ground, lines in fields))
