"""A town's ground as flat quadrilaterals, used to draw it and to find the height under a car."""

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from ...common.raster import Shapes, index_shapes
from .errors import TownError
from .network import TO_CARLA
from .opendrive.roads import Lane, Mark, Road, RoadMap, Section
from .seams import make_convex, seam_corners

OUTLINE_M = 0.5  # hGAIL draws a 5 px line, at 5 px/m, along the border of each driving lane
SAMPLE_M = 0.25
SHARP_RAD, SHARP_SAMPLES = 0.2, 32  # where a road turns more between samples, its outer lanes need more of them
TOLERANCE_M = 0.03  # how far a shape's side may stray from the true border
LONGEST_M = 12.0  # of one shape
STEP_M = 0.5  # the largest climb within one shape, which has a single height
WIDEST_M = 500.0
FARTHEST_M = 2e7  # from the origin: UTM coordinates fit
RAISED_TYPES = frozenset({"sidewalk", "walking", "curb", "median", "rail"})


class SurfaceKind(IntEnum):
    DRIVING = 0  # includes the outline of `OUTLINE_M`
    PAVED = 1  # shoulders, parking and the like: a car may stand there, but no route leads there
    RAISED = 2
    MARK = 3
    BROKEN_WHITE_MARK = 4


class Surfaces(NamedTuple):
    corners: np.ndarray  # (n, 4, 2) in CARLA's frame
    heights: np.ndarray
    kinds: np.ndarray


def build_surfaces(road_map: RoadMap) -> Surfaces:
    strips = [
        (_strip(left, right), kind)
        for road in road_map.roads.values()
        for section in road.sections
        for left, right, kind in _borders(road, section)
    ]
    if not strips:
        raise TownError("none of its lanes has a width. Export the map again.")
    shapes, kinds = zip(*strips, (seam_corners(road_map, OUTLINE_M), SurfaceKind.DRIVING))
    corners = np.concatenate(shapes) * TO_CARLA
    kind_of_each = np.repeat(np.array(kinds, np.uint8), list(map(len, shapes)))
    make_convex(corners[:, :, :2])
    return Surfaces(corners[:, :, :2].copy(), corners[:, :, 2].mean(axis=1), kind_of_each)


def index_towns(towns: Sequence[Surfaces]) -> Shapes:
    """Return one spatial index for several towns. A shape's scene is the position of its town in `towns`."""
    scenes = np.repeat(np.arange(len(towns)), [len(town.kinds) for town in towns])
    corners, heights, kinds = (np.concatenate(part) for part in zip(*towns))
    return index_shapes(corners, heights, kinds, scenes)


def samples_of(section: Section) -> np.ndarray:
    return np.linspace(section.start, section.end, max(math.ceil((section.end - section.start) / SAMPLE_M), 1) + 1)


def marks_of(road: Road, section: Section, lane: Lane) -> list[tuple[float, float, Mark]]:
    """Return (start s, end s, mark) for each visible mark on a lane's outer border."""
    if road.junction is not None or not _borders_driving(section, lane):
        return []
    spans = lane.mark_spans(section.start, section.end)
    return [(start, end, mark) for start, end, mark in spans if "solid" in mark.type or "broken" in mark.type]


def _borders(road: Road, section: Section) -> Iterator[tuple[np.ndarray, np.ndarray, SurfaceKind]]:
    """Yield the points of the two sides of each lane and each painted line, and its kind of surface."""
    s = samples_of(section)
    slices = road.slices(section, s)
    if len(sharp := np.flatnonzero((slices.leftwards[:-1] * slices.leftwards[1:]).sum(axis=1) < math.cos(SHARP_RAD))):
        s = np.union1d(s, np.linspace(s[sharp], s[sharp + 1], SHARP_SAMPLES))
        slices = road.slices(section, s)
    spread = np.abs([outer for _, outer in slices.borders.values()]).max()
    if not (spread < WIDEST_M and np.abs(slices.origins).max() < FARTHEST_M):
        raise TownError(
            f"line {road.line}: road {road.id} has a lane over {WIDEST_M:g} m from its reference line, or lies over "
            f"{FARTHEST_M / 1000:,.0f} km from the origin. Check its widths, offsets and geometry."
        )
    for lane in section.lanes.values():
        inner, outer = slices.borders[lane.id]
        if slices.width(lane.id).max() > TOLERANCE_M:
            outline = math.copysign(OUTLINE_M, lane.id) * lane.is_driving
            yield slices.points(inner - outline), slices.points(outer + outline), kind_of(lane)
        for start, end, mark in marks_of(road, section, lane):
            line = slices.points(outer)[(s > start - SAMPLE_M) & (s < end + SAMPLE_M)]
            if len(line) > 1:
                is_broken_white = mark.type == "broken" and mark.colour in ("white", "standard")
                yield line, line, SurfaceKind.BROKEN_WHITE_MARK if is_broken_white else SurfaceKind.MARK


def kind_of(lane: Lane) -> SurfaceKind:
    if lane.is_driving:
        return SurfaceKind.DRIVING
    return SurfaceKind.RAISED if lane.type in RAISED_TYPES else SurfaceKind.PAVED


def _borders_driving(section: Section, lane: Lane) -> bool:
    beside = (1, -1) if lane.id == 0 else (lane.id, lane.id + (1 if lane.id > 0 else -1))
    return any(other in section.lanes and section.lanes[other].is_driving for other in beside)


@compiled
def _strip(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return the (n, 4, 3) corners of the shapes that lie between two borders."""
    cuts = straight_cuts(left, right)
    corners = np.empty((len(cuts) - 1, 4, 3))
    for i in range(len(corners)):
        near, far = cuts[i], cuts[i + 1]
        for axis in range(3):
            corners[i, :, axis] = left[near, axis], left[far, axis], right[far, axis], right[near, axis]
    return corners


@compiled
def _is_straight(points: np.ndarray, first: int, last: int) -> bool:
    dx, dy = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
    length = math.hypot(dx, dy)
    if length > LONGEST_M or abs(points[last, 2] - points[first, 2]) > STEP_M:
        return False
    for i in range(first + 1, last):
        if abs(dx * (points[i, 1] - points[first, 1]) - dy * (points[i, 0] - points[first, 0])) > TOLERANCE_M * length:
            return False
    return True


@compiled
def straight_cuts(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Simplify two borders together: return the indices of the samples that keep both within tolerance."""
    kept = np.zeros(len(left), np.int64)
    count = 1
    for i in range(2, len(left)):
        if not (_is_straight(left, kept[count - 1], i) and _is_straight(right, kept[count - 1], i)):
            kept[count] = i - 1
            count += 1
    kept[count] = len(left) - 1
    return kept[: count + 1]
