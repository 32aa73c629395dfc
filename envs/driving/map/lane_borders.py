"""The lines of `env.lane_marks=borders`: both borders of every driving lane outside junctions, painted or not.

They follow the maps from which Roach and hGAIL cut their birdviews. A broken line has no gaps there, and is told
from a solid one by its value.
"""

from collections.abc import Iterator

import numpy as np

from .network import TO_CARLA
from .opendrive.roads import Lane, Mark, Road, RoadMap, Section
from .surfaces import SAMPLE_M, SurfaceKind, Surfaces, samples_of, straight_cuts

SECOND_LINE_M = 0.5  # at a double mark, each lane gets a second line this far outside its border
_DOUBLE_MARKS = frozenset({"solid solid", "solid broken", "broken solid", "broken broken"})


def build_lane_borders(road_map: RoadMap) -> Surfaces:
    """Return the lines as shapes with no width, of the kinds `MARK` and `BROKEN_WHITE_MARK`."""
    corners, kinds = [np.empty((0, 4, 3))], []
    for road in road_map.roads.values():
        for section in road.sections if road.junction is None else ():
            for points, kind in _lines(road, section):
                cuts = straight_cuts(points, points)
                corners.append(points[np.column_stack([cuts[:-1], cuts[1:], cuts[1:], cuts[:-1]])])
                kinds += [kind] * (len(cuts) - 1)
    shapes = np.concatenate(corners) * TO_CARLA
    return Surfaces(shapes[:, :, :2].copy(), shapes[:, :, 2].mean(axis=1), np.array(kinds, np.uint8))


def _lines(road: Road, section: Section) -> Iterator[tuple[np.ndarray, SurfaceKind]]:
    """Yield the (n, 3) points and the kind of each line in a lane section."""
    s = samples_of(section)
    slices = road.slices(section, s)
    driving = {lane.id for lane in section.lanes.values() if lane.is_driving}
    for border, (_, leftwards_m) in slices.borders.items():
        # A border has the id of the lane that it is the outer border of. Ids rise to the left, and skip 0.
        right, left = (border if border > 0 else border - 1), (border + 1 if border >= 0 else border)
        second_lines_m = [SECOND_LINE_M] * (right in driving) + [-SECOND_LINE_M] * (left in driving)
        if not second_lines_m:
            continue
        for start, end, mark in _spans(section, section.lanes.get(border)):
            inside = (s > start - SAMPLE_M) & (s < end + SAMPLE_M)
            if inside.sum() < 2:
                continue
            is_double = mark.type in _DOUBLE_MARKS
            second, first = mark.type.split() if is_double else ("", mark.type)
            yield slices.points(leftwards_m)[inside], _kind(first, mark.colour)
            for shift_m in second_lines_m if is_double else ():
                yield slices.points(leftwards_m + shift_m)[inside], _kind(second, mark.colour)


def _spans(section: Section, lane: Lane | None) -> list[tuple[float, float, Mark]]:
    """Return (start s, end s, mark) for the whole of a lane's outer border, including where the file gives no mark."""
    spans = [] if lane is None else lane.mark_spans(section.start, section.end)
    unmarked_until = spans[0][0] if spans else section.end
    if unmarked_until > section.start:
        spans.insert(0, (section.start, unmarked_until, Mark(section.start, "none", "white", "both")))
    return spans


def _kind(line_type: str, colour: str) -> SurfaceKind:
    is_broken_white = line_type == "broken" and colour in ("white", "standard")
    return SurfaceKind.BROKEN_WHITE_MARK if is_broken_white else SurfaceKind.MARK
