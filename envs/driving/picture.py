"""A frame for people: the street from above, beside the birdview that the policy sees and its controls."""

import numpy as np
from PIL import Image, ImageDraw

from ..raster import Pen, draw_ribbons, draw_shapes
from .birdview import MARKS, ROAD, ROUTE, views_from_above
from .routes import Routes
from .surfaces import Kind
from .world import CAR_LENGTH_M, CAR_WIDTH_M, World

SIZE = 320
PANEL = 160
SPAN_M = 64.0
BEHIND_M = 20.0
OVERSAMPLING = 2
FULL_GAUGE_MPS = 10.0

GRASS, SIDEWALK, SHOULDER, ASPHALT, RIBBON, FAINT_PAINT, PAINT, CAR, GLASS, BACKDROP = range(10)
PALETTE = np.array(
    [
        (118, 158, 104),
        (196, 192, 182),
        (104, 107, 114),
        (72, 76, 84),
        (66, 122, 186),
        (190, 190, 190),
        (255, 240, 180),
        (232, 78, 58),
        (40, 44, 56),
        (28, 30, 36),
    ],
    np.uint8,
)
_PEN = Pen.of(
    len(Kind),
    fills={Kind.RAISED: (0, SIDEWALK), Kind.PAVED: (0, SHOULDER), Kind.DRIVING: (0, ASPHALT)},
    lines={Kind.MARK: (0, PAINT), Kind.BROKEN_WHITE_MARK: (0, FAINT_PAINT)},
)


def draw_picture(index: int, world: World, routes: Routes, birdview: np.ndarray) -> np.ndarray:
    """uint8 (SIZE, SIZE + PANEL, 3)."""
    panel = np.full((SIZE, PANEL), BACKDROP, np.uint8)
    panel[:PANEL] = _birdview_colours(birdview)
    throttle, steer, brake = world.state.control[index]
    speed = np.hypot(*world.state.velocity[index])
    _gauge(panel[PANEL + 24 : PANEL + 36], 0.0, speed / FULL_GAUGE_MPS, RIBBON)
    _gauge(panel[PANEL + 72 : PANEL + 84], 0.5, 0.5 + (throttle - brake) / 2, GRASS if throttle > brake else CAR)
    _gauge(panel[PANEL + 120 : PANEL + 132], 0.5, 0.5 + steer / 2, PAINT)
    image = Image.fromarray(np.concatenate([_street(index, world, routes), PALETTE[panel]], axis=1))
    pen = ImageDraw.Draw(image)
    for row, label in ((8, f"speed {speed:.1f} m/s"), (56, "brake / throttle"), (104, "steering")):
        pen.text((SIZE + 12, PANEL + row), label, fill="white")
    return np.array(image)


def _street(index: int, world: World, routes: Routes) -> np.ndarray:
    size, mine, only = SIZE * OVERSAMPLING, slice(index, index + 1), np.zeros(1, np.int64)
    canvas = np.empty((1, 1, size, size), np.uint8)
    view = views_from_above(world.state, size, SPAN_M, BEHIND_M)[mine]
    draw_shapes(canvas, only, view, world.state.town[mine], world.ground, _PEN)
    first = routes.progress.point[mine]
    last = np.minimum(first + int(SPAN_M), routes.progress.last_point[mine])
    draw_ribbons(canvas, only, view, routes.points[mine], first, last, 1.2, 0, RIBBON)

    scale, column, row = view[0, 3:]
    for colour, front, back, width in ((CAR, 0.5, -0.5, 1.0), (GLASS, 0.24, 0.06, 0.8), (GLASS, -0.25, -0.36, 0.75)):
        top, bottom = (round(row - share * CAR_LENGTH_M * scale) for share in (front, back))
        half = round(width * CAR_WIDTH_M * scale / 2)
        canvas[0, 0, top:bottom, round(column) - half : round(column) + half] = colour
    offsets = range(OVERSAMPLING)
    wide = PALETTE.astype(np.uint16)
    total = sum(wide.take(canvas[0, 0, r::OVERSAMPLING, c::OVERSAMPLING], axis=0) for r in offsets for c in offsets)
    return (np.asarray(total) // OVERSAMPLING**2).astype(np.uint8)


def _birdview_colours(birdview: np.ndarray) -> np.ndarray:
    layers = [birdview[MARKS] == 255, birdview[MARKS] > 0, birdview[ROUTE] > 0, birdview[ROAD] > 0]
    colours = np.select(layers, [PAINT, FAINT_PAINT, RIBBON, ASPHALT], BACKDROP)
    nearest = np.arange(PANEL) * len(colours) // PANEL
    return colours[nearest][:, nearest]


def _gauge(rows: np.ndarray, zero: float, value: float, colour: int) -> None:
    track = rows[:, 12:-12]
    left, right = (round(float(np.clip(share, 0, 1)) * track.shape[1]) for share in sorted((zero, value)))
    track[:] = ASPHALT
    track[:, left : right + 1] = colour
