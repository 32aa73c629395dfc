"""The graph that routes are planned on: driving lanes cut into segments, in CARLA's frame.

That frame is left-handed: (x, y, yaw) is OpenDRIVE's (x, -y, -heading), so a rising yaw turns right.
"""

import json
import math
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from .opendrive.links import lane_successors
from .opendrive.roads import LaneKey, Road, RoadMap, Section
from .turns import is_too_tight, unfolded

TO_CARLA = np.array([1.0, -1.0, 1.0])
SEGMENT_M = 14.0  # long lanes are cut into segments at least this long; a lane change takes one segment
SHORTEST_CHANGE_M = 10.0
SAMPLE_M = 0.5
NARROW_M = 2.2  # no car fits a narrower lane
PINCH_M = 0.5  # a narrow place up to this long is taken for a flaw in the file, and ignored
CHANGE_COST_M = 10.0  # so that a route changes lane only when it gains by it
NARROW_COST_M = 100.0
LONGEST_GAP_M = 5.0  # a link between lane ends that lie farther apart is a mistake in the file
HIGHEST_STEP_M = 1.5
FAR_M, MANY_JUNCTIONS = 20_000.0, 100.0  # the most that a route can be asked for


class Segment(NamedTuple):
    lane: LaneKey
    points: np.ndarray  # (n, 3) the centre line in driving order; adjacent segments have the same n
    length_m: float
    width_m: float
    junction: str | None
    is_narrow: bool  # as where a lane opens or merges
    is_closed: bool  # no car fits, even together with the adjacent lanes

    def headings(self) -> np.ndarray:
        """Return (n, 2) unit vectors."""
        steps = np.gradient(self.points[:, :2], axis=0)
        return steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300)


class SegmentArrays(NamedTuple):
    """A network's segments, for compiled code. Every array but the first is (n_segments,)."""

    points: np.ndarray  # (m, 3), segment after segment
    first_point: np.ndarray
    n_points: np.ndarray
    length_m: np.ndarray
    junction: np.ndarray  # a number for each junction, or -1


class Unusable(NamedTuple):
    """What the network leaves out, as indices of segments."""

    tight: list[int]  # no car can follow these
    corners: list[int]  # for each link at too sharp a corner, the segment before it
    gaps: list[int]  # likewise for each link whose ends do not meet


@dataclass(frozen=True)
class RoadNetwork:
    """An edge leads from the start of a source segment, by the end of a via segment, to the start of a target.

    The via is the source itself or, in a lane change, the adjacent segment.
    """

    segments: list[Segment]
    first_edge: np.ndarray  # (n_segments + 1,): the edges of segment i are first_edge[i]:first_edge[i + 1]
    sources: np.ndarray
    vias: np.ndarray
    targets: np.ndarray
    costs_m: np.ndarray
    can_stop: np.ndarray  # (n_segments,): a route may start or end here
    reach_m: np.ndarray  # (n_segments,): the longest route from here, up to `FAR_M`; -inf if there is none
    reach_junctions: np.ndarray  # (n_segments,): likewise the most junctions on a route, up to `MANY_JUNCTIONS`

    @cached_property
    def segment_arrays(self) -> SegmentArrays:
        numbers: dict[str | None, int] = {None: -1}
        junctions = np.array([numbers.setdefault(segment.junction, len(numbers)) for segment in self.segments])
        counts = np.array([len(segment.points) for segment in self.segments])
        points = np.ascontiguousarray(np.concatenate([segment.points for segment in self.segments]))
        lengths_m = np.array([segment.length_m for segment in self.segments])
        return SegmentArrays(points, np.cumsum(counts) - counts, counts, lengths_m, junctions)

    def following(self, segment: int) -> list[int]:
        """Return the segments that follow this one with no lane change."""
        edges = slice(self.first_edge[segment], self.first_edge[segment + 1])
        return self.targets[edges][self.vias[edges] == segment].tolist()

    def preceding(self, segment: int) -> list[int]:
        return self.sources[(self.targets == segment) & (self.vias == self.sources)].tolist()

    def as_arrays(self) -> dict[str, np.ndarray]:
        rows = json.dumps([(lane, len(points), *rest) for lane, points, *rest in self.segments])
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return arrays | {"segments": np.array(rows), "points": self.segment_arrays.points}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "RoadNetwork":
        segments, first = [], 0
        for lane, n_points, *rest in json.loads(arrays["segments"].item()):
            segments.append(Segment(LaneKey(*lane), arrays["points"][first : first + n_points], *rest))
            first += n_points
        return cls(segments, *(arrays[field.name] for field in fields(cls)[1:]))


def distances_along(points: np.ndarray) -> np.ndarray:
    """Return the horizontal arc length from a polyline's first point to each of its points."""
    return np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points[:, :2], axis=0).T))])


def build_network(road_map: RoadMap) -> tuple[RoadNetwork, Unusable]:
    segments: list[Segment] = []
    lanes: dict[LaneKey, range] = {}
    neighbours: list[list[int]] = []
    for road in road_map.roads.values():
        for index in range(len(road.sections)):
            _add_section(road, index, segments, lanes, neighbours)

    following: list[list[int]] = [[] for _ in segments]
    for key, successors in lane_successors(road_map).items():
        for segment in lanes[key][:-1]:
            following[segment].append(segment + 1)
        following[lanes[key][-1]] += [lanes[successor][0] for successor in successors]

    unusable = _drop_undrivable(segments, following)
    is_tight = np.isin(np.arange(len(segments)), unusable.tight)
    edges = [
        (source, via, target)
        for source in range(len(segments))
        for via in (source, *neighbours[source])
        for target in following[via]
        if not (segments[via].is_closed or is_tight[source])
    ]
    sources, vias, targets = np.array(edges, np.int64).reshape(-1, 3).T.copy()
    lengths_m = np.array([segment.length_m for segment in segments])
    costs_m = lengths_m + NARROW_COST_M * np.array([segment.is_narrow for segment in segments])
    can_stop = np.array([s.junction is None and not s.is_narrow and s.length_m > 2 for s in segments]) & ~is_tight
    entries = [segments[after].junction not in (None, segments[via].junction) for _, via, after in edges]
    network = RoadNetwork(
        segments=segments,
        first_edge=np.searchsorted(sources, np.arange(len(segments) + 1)),
        sources=sources,
        vias=vias,
        targets=targets,
        costs_m=costs_m[vias] + CHANGE_COST_M * (vias != sources),
        can_stop=can_stop,
        # Rounded up, so that a loop of microscopic segments does not take for ever to reach the cap.
        reach_m=_reach(sources, targets, np.maximum(lengths_m[vias], 0.1), can_stop, FAR_M),
        reach_junctions=_reach(sources, targets, np.array(entries, float), can_stop, MANY_JUNCTIONS),
    )
    return network, unusable


def _drop_undrivable(segments: list[Segment], following: list[list[int]]) -> Unusable:
    """Remove from `following` the links that no car can take, and those into a junction that it then cannot leave."""
    unusable = Unusable([index for index, segment in enumerate(segments) if is_too_tight(segment.points)], [], [])
    tight, had_way_out = set(unusable.tight), list(map(bool, following))
    for index, segment in enumerate(segments):
        kept = []
        for after in following[index]:
            if index in tight or after in tight:
                continue
            dx, dy, dz = segments[after].points[0] - segment.points[-1]
            if math.hypot(dx, dy) > LONGEST_GAP_M or abs(dz) > HIGHEST_STEP_M:
                unusable.gaps.append(index)
            elif is_too_tight(np.concatenate([segment.points, segments[after].points])):
                unusable.corners.append(index)
            else:
                kept.append(after)
        following[index] = kept
    inside = {index for index, segment in enumerate(segments) if segment.junction is not None and had_way_out[index]}
    while traps := {index for index in inside if not following[index]}:
        inside -= traps
        following[:] = [[after for after in onward if after not in traps] for onward in following]
    return unusable


@compiled
def _reach(sources: np.ndarray, targets: np.ndarray, gains: np.ndarray, can_stop: np.ndarray, cap: float) -> np.ndarray:
    """Return the largest sum of edge `gains`, up to `cap`, on a path from each segment to one where a route can end."""
    reach = np.where(can_stop, 0.0, -np.inf)
    has_grown = True
    while has_grown:
        has_grown = False
        for edge in range(len(sources) - 1, -1, -1):  # backwards, so that one sweep covers a whole lane
            total = min(gains[edge] + reach[targets[edge]], cap)
            if total > reach[sources[edge]]:
                reach[sources[edge]], has_grown = total, True
    return reach


def _add_section(
    road: Road, index: int, segments: list[Segment], lanes: dict[LaneKey, range], neighbours: list[list[int]]
) -> None:
    section = road.sections[index]
    driving = [lane.id for lane in section.lanes.values() if lane.is_driving]
    length = section.end - section.start
    n_segments = max(int(length / SEGMENT_M), 1)
    n_steps = max(math.ceil(length / n_segments / SAMPLE_M), 1)
    s = np.linspace(section.start, section.end, n_segments * n_steps + 1)
    slices = road.slices(section, s)
    samples = n_steps * np.arange(n_segments)[:, None] + np.arange(n_steps + 1)

    def cuts(lane: int) -> np.ndarray:
        """Return the sample indices of the lane's segments, a row each, in driving order."""
        return samples if road.runs_along_s(lane) else len(s) - 1 - samples

    for lane in driving:
        key = LaneKey(road.id, index, lane)
        lanes[key] = range(len(segments), len(segments) + n_segments)
        room = np.sum([slices.width(other) for other in driving if other * lane > 0], axis=0)
        centre = unfolded(slices.centre(lane), slices.leftwards, slices.width(lane)) * TO_CARLA
        centres, widths, rooms = (row[cuts(lane)] for row in (centre, slices.width(lane), room))
        lengths_m = np.linalg.norm(np.diff(centres[:, :, :2], axis=1), axis=2).sum(axis=1)
        are_narrow, are_closed = widths.min(axis=1) < NARROW_M, (rooms < NARROW_M).mean(axis=1) * lengths_m > PINCH_M
        columns = (column.tolist() for column in (lengths_m, widths.mean(axis=1), are_narrow, are_closed))
        for points, length_m, width_m, is_narrow, is_closed in zip(centres, *columns):
            segments.append(Segment(key, points, length_m, width_m, road.junction, is_narrow, is_closed))
            neighbours.append([])

    if road.junction is not None or length < SHORTEST_CHANGE_M:
        return
    for lane in driving:
        for other in {lane - 1, lane + 1}.intersection(driving):
            pairs = zip(lanes[LaneKey(road.id, index, lane)], lanes[LaneKey(road.id, index, other)], cuts(lane))
            for source, via, cut in pairs:
                if not segments[via].is_narrow and _may_cross(section, lane, other, s[cut.min()], s[cut.max()]):
                    neighbours[source].append(via)


def _may_cross(section: Section, lane: int, other: int, start: float, end: float) -> bool:
    allowed = ("both", "increase" if other > lane else "decrease")
    marks = section.lanes[min(lane, other, key=abs)].mark_spans(start, end)
    return all(mark.lane_change in allowed for _, _, mark in marks)
