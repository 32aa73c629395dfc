"""A compiled top-down rasteriser for quadrilaterals, lines and ribbons.

A shape covers a pixel if it covers the pixel's centre. A view maps the world to a canvas: it is a row of (x, y, yaw,
pixels per metre, column, row) that puts the point (x, y) at (column, row), with yaw pointing up and yaw + 90 degrees
pointing right.
"""

import math
from typing import NamedTuple

import numpy as np

from .compiling import compiled, inlined, kernel

CELL_M = 16.0
CELL_BITS = 22  # for each axis of a key: 33,000 km either side of the origin, so UTM coordinates fit

Point = tuple[float, float]  # a column and a row
Layer = tuple[int, int]  # canvas and channel indices: slicing an array per shape would cost more than drawing it


class Shapes(NamedTuple):
    """Convex quadrilaterals in several separate scenes, sorted by grid cell so that near ones are found fast.

    A line is a quadrilateral that runs from corner 0 to corner 1 and back.
    """

    corners: np.ndarray  # (n, 4, 2), m
    circles: np.ndarray  # (n, 3): x, y and radius of a circle around each
    heights: np.ndarray  # (n,) m, or (n, 4) if the caller needs a height per corner
    kinds: np.ndarray  # (n,) uint8 categories, which the caller defines
    keys: np.ndarray  # (n,) int64, ascending: scene, cell row and cell column of the circle's centre
    reach: float  # the largest radius


class Pen(NamedTuple):
    """How to draw each kind of shape; every array is (n_kinds,). Where shapes overlap, the larger value wins.

    Lines are one pixel wide, unless the pen has a brush: a square, aligned with the world's axes, that is dragged along
    them. A brushed line covers a pixel if it comes within `margin_px` of the pixel's centre, by row and by column.
    """

    channel: np.ndarray  # negative: not drawn
    value: np.ndarray
    is_line: np.ndarray
    brush_m: float = 0.0  # the side of the square
    margin_px: float = 0.0

    @classmethod
    def of(cls, n_kinds: int, fills: dict[int, tuple[int, int]], lines: dict[int, tuple[int, int]]) -> "Pen":
        """Build a pen from two maps of kind to (channel, value): one for filled shapes and one for lines."""
        pen = cls(np.full(n_kinds, -1), np.zeros(n_kinds, np.uint8), np.zeros(n_kinds, np.bool_))
        for kind, (channel, value) in (fills | lines).items():
            pen.channel[kind], pen.value[kind], pen.is_line[kind] = channel, value, kind in lines
        return pen


def index_shapes(corners: np.ndarray, heights: np.ndarray, kinds: np.ndarray, scenes: np.ndarray) -> Shapes:
    centres = corners.mean(axis=1)
    radii = np.linalg.norm(corners - centres[:, None], axis=2).max(axis=1)
    keys = _keys(scenes.astype(np.int64), centres)
    order = np.argsort(keys, kind="stable")
    circles = np.column_stack([centres, radii])
    return Shapes(
        corners[order], circles[order], heights[order], kinds[order].astype(np.uint8), keys[order], float(radii.max())
    )


def scenes_of(shapes: Shapes) -> np.ndarray:
    return shapes.keys >> 2 * CELL_BITS


@inlined
def _cell(coordinate: float) -> int:
    return math.floor(coordinate / CELL_M) + (1 << (CELL_BITS - 1))


@inlined
def _key(scene: int, cell_row: int, cell_column: int) -> int:
    return (((scene << CELL_BITS) + cell_row) << CELL_BITS) + cell_column


@compiled
def _keys(scenes: np.ndarray, centres: np.ndarray) -> np.ndarray:
    keys = np.empty(len(scenes), np.int64)
    for i in range(len(scenes)):
        keys[i] = _key(scenes[i], _cell(centres[i, 1]), _cell(centres[i, 0]))
    return keys


@inlined
def _first_at_least(keys: np.ndarray, key: int) -> int:
    """`np.searchsorted`, whose numba version is slower to compile and to run."""
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) // 2
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low


@inlined
def _span(keys: np.ndarray, scene: int, cell_row: int, x: float, radius: float) -> tuple[int, int]:
    """The index range of the shapes in one row of cells whose centres may lie within `radius` of x."""
    first_key, last_key = _key(scene, cell_row, _cell(x - radius)), _key(scene, cell_row, _cell(x + radius))
    return _first_at_least(keys, first_key), _first_at_least(keys, last_key + 1)


@compiled
def shapes_near(
    shapes: Shapes, scenes: np.ndarray, positions: np.ndarray, radius: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return `first` and `rows`: the shapes `rows[first[i]:first[i + 1]]` may lie within `radius` of position i."""
    _, circles, _, _, keys, reach = shapes
    first, rows, count = np.zeros(len(scenes) + 1, np.int64), np.empty(0, np.int64), 0
    for i in range(len(scenes)):
        x, y = positions[i, 0], positions[i, 1]
        for cell_row in range(_cell(y - radius - reach), _cell(y + radius + reach) + 1):
            start, end = _span(keys, scenes[i], cell_row, x, radius + reach)
            if count + end - start > len(rows):
                rows = np.concatenate((rows, np.empty(len(rows) + end - start, np.int64)))
            for shape in range(start, end):
                rows[count] = shape
                count += (circles[shape, 0] - x) ** 2 + (circles[shape, 1] - y) ** 2 < (radius + circles[shape, 2]) ** 2
        first[i + 1] = count
    return first, rows[:count]


@inlined
def _transform(view: np.ndarray) -> tuple[float, ...]:
    return view[0], view[1], math.cos(view[2]) * view[3], math.sin(view[2]) * view[3], view[4], view[5]


@inlined
def _project(transform: tuple[float, ...], x: float, y: float) -> Point:
    origin_x, origin_y, cos, sin, column, row = transform
    dx, dy = x - origin_x, y - origin_y
    return column - dx * sin + dy * cos, row - dx * cos - dy * sin


def project(view: np.ndarray, x: float, y: float) -> Point:
    """The column and row at which a view shows the world point (x, y)."""
    return _project(_transform(view), x, y)


@inlined
def _pixels(low: float, high: float, size: int) -> tuple[int, int]:
    """The half-open range of pixels whose centres lie between `low` and `high`."""
    return max(math.ceil(low - 0.5), 0), min(math.ceil(high - 0.5), size)


@inlined
def _paint(canvases: np.ndarray, layer: Layer, row: int, column: int, value: int) -> None:
    """Unsigned indices, and skipping the read when the value is 255, let the compiler vectorise a row."""
    pixel = np.uint64(layer[0]), np.uint64(layer[1]), np.uint64(row), np.uint64(column)
    canvases[pixel] = 255 if value == 255 else max(canvases[pixel], np.uint8(value))


@inlined
def _widened(left: float, right: float, y: float, start: Point, end: Point) -> tuple[float, float]:
    """Extend the columns `left` to `right` to the point where the edge from `start` to `end` crosses row y."""
    (x0, y0), (x1, y1) = start, end
    if (y0 <= y) == (y1 <= y):
        return left, right
    x = x0 + (y - y0) * (x1 - x0) / (y1 - y0)
    return min(left, x), max(right, x)


@inlined
def _fill(canvases: np.ndarray, layer: Layer, a: Point, b: Point, c: Point, d: Point, value: int) -> None:
    """Fill a convex quadrilateral."""
    height, width = canvases.shape[2:]
    if max(a[0], b[0], c[0], d[0]) < 0 or min(a[0], b[0], c[0], d[0]) > width:
        return
    for row in range(*_pixels(min(a[1], b[1], c[1], d[1]), max(a[1], b[1], c[1], d[1]), height)):
        left, right = _widened(1e9, -1e9, row + 0.5, a, b)
        left, right = _widened(left, right, row + 0.5, b, c)
        left, right = _widened(left, right, row + 0.5, c, d)
        left, right = _widened(left, right, row + 0.5, d, a)
        for column in range(*_pixels(left, right, width)):
            _paint(canvases, layer, row, column, value)


@inlined
def _line(canvases: np.ndarray, layer: Layer, start: Point, end: Point, value: int) -> None:
    """Draw a line one pixel wide."""
    height, width = canvases.shape[2:]
    (x0, y0), (x1, y1) = start, end
    steep = abs(y1 - y0) > abs(x1 - x0)
    if steep:
        x0, y0, x1, y1, height, width = y0, x0, y1, x1, width, height
    for along in range(*_pixels(min(x0, x1), max(x0, x1), width)):
        across = math.floor(y0 + (along + 0.5 - x0) * (y1 - y0) / (x1 - x0))
        if 0 <= across < height:
            row, column = (along, across) if steep else (across, along)
            _paint(canvases, layer, row, column, value)


@inlined
def _stroke(
    canvases: np.ndarray, layer: Layer, start: Point, end: Point, area_px: float, margin_px: float, value: int
) -> None:
    """Draw a line so wide that it has this area, and then widen it by the margin."""
    height, width = canvases.shape[2:]
    (x0, y0), (x1, y1) = start, end
    steep = abs(y1 - y0) > abs(x1 - x0)
    if steep:
        x0, y0, x1, y1, height, width = y0, x0, y1, x1, width, height
    if x0 == x1:
        return
    slope = (y1 - y0) / (x1 - x0)
    half = area_px / abs(x1 - x0) / 2 + margin_px * (1 + abs(slope))
    if max(y0, y1) + half < -1 or min(y0, y1) - half > height + 1:
        return
    # Half a pixel more at each end closes the joint with the next line of a curve.
    for along in range(*_pixels(min(x0, x1) - 0.5, max(x0, x1) + 0.5, width)):
        middle = y0 + (along + 0.5 - x0) * slope
        for across in range(*_pixels(middle - half, middle + half, height)):
            row, column = (along, across) if steep else (across, along)
            _paint(canvases, layer, row, column, value)


@inlined
def _disc(canvases: np.ndarray, layer: Layer, centre: Point, radius: float, value: int) -> None:
    (height, width), (x, y) = canvases.shape[2:], centre
    for row in range(*_pixels(y - radius, y + radius, height)):
        half = math.sqrt(max(radius**2 - (row + 0.5 - y) ** 2, 0.0))
        for column in range(*_pixels(x - half, x + half, width)):
            _paint(canvases, layer, row, column, value)


@kernel
def draw_shapes(
    canvases: np.ndarray, indices: np.ndarray, views: np.ndarray, scenes: np.ndarray, shapes: Shapes, pen: Pen
) -> None:
    """For each i in `indices`, clear `canvases[i]` (channels, height, width) and draw scene `scenes[i]` on it."""
    height, width = canvases.shape[2:]
    corners, circles, _, kinds, keys, reach = shapes
    channels, values, is_line, brush_m, margin_px = pen
    for i in indices:
        canvases[i] = 0
        transform, scale = _transform(views[i]), views[i, 3]
        ahead, aside = (views[i, 5] - height / 2) / scale, (width / 2 - views[i, 4]) / scale
        x = views[i, 0] + ahead * math.cos(views[i, 2]) - aside * math.sin(views[i, 2])
        y = views[i, 1] + ahead * math.sin(views[i, 2]) + aside * math.cos(views[i, 2])
        radius = math.hypot(height, width) / 2 / scale + reach
        for cell_row in range(_cell(y - radius), _cell(y + radius) + 1):
            first, last = _span(keys, scenes[i], cell_row, x, radius)
            for shape in range(first, last):
                kind = kinds[shape]
                if channels[kind] < 0:
                    continue
                column, row = _project(transform, circles[shape, 0], circles[shape, 1])
                margin = (circles[shape, 2] + brush_m) * scale + 1
                if not (-margin < column < width + margin and -margin < row < height + margin):
                    continue
                layer = i, channels[kind]
                a = _project(transform, corners[shape, 0, 0], corners[shape, 0, 1])
                b = _project(transform, corners[shape, 1, 0], corners[shape, 1, 1])
                if is_line[kind] and brush_m > 0:
                    dx, dy = corners[shape, 1, 0] - corners[shape, 0, 0], corners[shape, 1, 1] - corners[shape, 0, 1]
                    area_px = brush_m * (abs(dx) + abs(dy)) * scale**2
                    _stroke(canvases, layer, a, b, area_px, margin_px, values[kind])
                elif is_line[kind]:
                    _line(canvases, layer, a, b, values[kind])
                else:
                    c = _project(transform, corners[shape, 2, 0], corners[shape, 2, 1])
                    d = _project(transform, corners[shape, 3, 0], corners[shape, 3, 1])
                    _fill(canvases, layer, a, b, c, d, values[kind])


@kernel
def draw_ribbons(
    canvases: np.ndarray,
    indices: np.ndarray,
    views: np.ndarray,
    paths: np.ndarray,
    first: np.ndarray,
    last: np.ndarray,
    width_m: float,
    channel: int,
    value: int,
) -> None:
    """Draw points `first[i]` to `last[i]` of `paths[i]`, rows of x, y and heading, as a band with round ends."""
    height, width = canvases.shape[2:]
    for i in indices:
        layer, transform = (i, channel), _transform(views[i])
        half = width_m / 2 * views[i, 3]
        previous, last_left, last_right = -2, (0.0, 0.0), (0.0, 0.0)
        for point in range(first[i], last[i] + 1):
            column, row = _project(transform, paths[i, point, 0], paths[i, point, 1])
            if not (-3 * half < column < width + 3 * half and -3 * half < row < height + 3 * half):
                continue
            if point == first[i] or point == last[i]:
                _disc(canvases, layer, (column, row), half, value)
            turn = paths[i, point, 2] - views[i, 2]
            right_column, right_row = half * math.cos(turn), half * math.sin(turn)
            left, right = (column - right_column, row - right_row), (column + right_column, row + right_row)
            if previous == point - 1:
                _fill(canvases, layer, last_left, last_right, right, left, value)
            previous, last_left, last_right = point, left, right


@kernel
def draw_discs(
    canvases: np.ndarray,
    indices: np.ndarray,
    views: np.ndarray,
    centres: np.ndarray,
    radius_m: float,
    channel: int,
    value: int,
) -> None:
    """`centres` is (n, n_discs, 2)."""
    for i in indices:
        for disc in range(centres.shape[1]):
            centre = _project(_transform(views[i]), centres[i, disc, 0], centres[i, disc, 1])
            _disc(canvases, (i, channel), centre, radius_m * views[i, 3], value)


@kernel
def draw_boxes(
    canvases: np.ndarray,
    indices: np.ndarray,
    views: np.ndarray,
    boxes: np.ndarray,
    counts: np.ndarray,
    frames: np.ndarray,
    channels: np.ndarray,
) -> None:
    """Draw the first `counts[i, frames[i]]` of `boxes[i, frames[i]]`.

    A box is x, y, the cosine and sine of its heading, half its length and width, an index into `channels`, and a value.
    """
    height, width = canvases.shape[2:]
    for i in indices:
        transform, frame_boxes = _transform(views[i]), boxes[i, frames[i]]
        for box in range(counts[i, frames[i]]):
            x, y, cos, sin = frame_boxes[box, 0], frame_boxes[box, 1], frame_boxes[box, 2], frame_boxes[box, 3]
            column, row = _project(transform, x, y)
            margin = (frame_boxes[box, 4] + frame_boxes[box, 5]) * views[i, 3]
            if -margin < column < width + margin and -margin < row < height + margin:
                ahead, aside = frame_boxes[box, 4], frame_boxes[box, 5]
                a = _project(transform, x + ahead * cos + aside * sin, y + ahead * sin - aside * cos)
                b = _project(transform, x + ahead * cos - aside * sin, y + ahead * sin + aside * cos)
                c = _project(transform, x - ahead * cos - aside * sin, y - ahead * sin + aside * cos)
                d = _project(transform, x - ahead * cos + aside * sin, y - ahead * sin - aside * cos)
                _fill(canvases, (i, channels[int(frame_boxes[box, 6])]), a, b, c, d, int(frame_boxes[box, 7]))
