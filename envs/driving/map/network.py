"""The graph that routes are planned on: driving lanes cut into stretches, in CARLA's frame.

That frame is left-handed: (x, y, yaw) is OpenDRIVE's (x, -y, -heading), so a rising yaw turns right.
"""

import json
import math
from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from .opendrive.links import lane_successors
from .opendrive.roads import LaneKey, Road, RoadMap, Section

TO_CARLA = np.array([1.0, -1.0, 1.0])
STRETCH_M = 14.0  # the shortest that a long lane is cut into; a lane change takes one stretch
SHORTEST_CHANGE_M = 10.0
SAMPLE_M = 0.5
NARROW_M = 2.2  # no car fits a narrower lane
PINCH_M = 0.5  # a narrow place no longer than this is a flaw in the file
CHANGE_COST_M = 10.0  # so that a route changes lane only when it gains by it
NARROW_COST_M = 100.0


class Stretch(NamedTuple):
    lane: LaneKey
    points: np.ndarray  # (n, 3) along the centre, in driving order; as many as in the stretches beside it
    length_m: float
    width_m: float
    junction: str | None
    is_narrow: bool  # as where a lane opens or merges
    is_closed: bool  # so narrow that not even the lanes beside it make room

    def headings(self) -> np.ndarray:
        """(n, 2) unit vectors."""
        steps = np.gradient(self.points[:, :2], axis=0)
        return steps / (np.linalg.norm(steps, axis=1, keepdims=True) + 1e-300)


@dataclass(frozen=True)
class RoadNetwork:
    """An edge leads from the start of one stretch to the start of another, by way of the end of a third.

    That third is the first itself, or its neighbour in a lane change.
    """

    stretches: list[Stretch]
    first_edge: np.ndarray  # (n_stretches + 1,): the edges of stretch i are first_edge[i]:first_edge[i + 1]
    sources: np.ndarray
    vias: np.ndarray
    targets: np.ndarray
    costs_m: np.ndarray
    can_stop: np.ndarray  # (n_stretches,): a route may start or end here

    def following(self, stretch: int) -> list[int]:
        """Those that a car reaches with no change of lane."""
        edges = slice(self.first_edge[stretch], self.first_edge[stretch + 1])
        return self.targets[edges][self.vias[edges] == stretch].tolist()

    def preceding(self, stretch: int) -> list[int]:
        return self.sources[(self.targets == stretch) & (self.vias == self.sources)].tolist()

    def as_arrays(self) -> dict[str, np.ndarray]:
        rows = json.dumps([(lane, len(points), *rest) for lane, points, *rest in self.stretches])
        points = np.concatenate([stretch.points for stretch in self.stretches])
        return vars(self) | {"stretches": np.array(rows), "points": points}

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "RoadNetwork":
        stretches, first = [], 0
        for lane, n_points, *rest in json.loads(arrays["stretches"].item()):
            stretches.append(Stretch(LaneKey(*lane), arrays["points"][first : first + n_points], *rest))
            first += n_points
        return cls(stretches, *(arrays[field.name] for field in fields(cls)[1:]))


def distances_along(points: np.ndarray) -> np.ndarray:
    """Of each point of a line from its first, seen from above."""
    return np.concatenate([[0], np.cumsum(np.hypot(*np.diff(points[:, :2], axis=0).T))])


def build_network(road_map: RoadMap) -> RoadNetwork:
    stretches: list[Stretch] = []
    lanes: dict[LaneKey, range] = {}
    neighbours: list[list[int]] = []
    for road in road_map.roads.values():
        for index in range(len(road.sections)):
            _add_section(road, index, stretches, lanes, neighbours)

    following: list[list[int]] = [[] for _ in stretches]
    for key, successors in lane_successors(road_map).items():
        for stretch in lanes[key][:-1]:
            following[stretch].append(stretch + 1)
        following[lanes[key][-1]] += [lanes[successor][0] for successor in successors]

    edges = [
        (source, via, target)
        for source in range(len(stretches))
        for via in (source, *neighbours[source])
        for target in following[via]
        if not stretches[via].is_closed
    ]
    sources, vias, targets = np.array(edges, np.int64).reshape(-1, 3).T.copy()
    costs_m = np.array([stretch.length_m + NARROW_COST_M * stretch.is_narrow for stretch in stretches])
    return RoadNetwork(
        stretches=stretches,
        first_edge=np.searchsorted(sources, np.arange(len(stretches) + 1)),
        sources=sources,
        vias=vias,
        targets=targets,
        costs_m=costs_m[vias] + CHANGE_COST_M * (vias != sources),
        can_stop=np.array([s.junction is None and not s.is_narrow and s.length_m > 2 for s in stretches]),
    )


def _add_section(
    road: Road, index: int, stretches: list[Stretch], lanes: dict[LaneKey, range], neighbours: list[list[int]]
) -> None:
    section = road.sections[index]
    driving = [lane.id for lane in section.lanes.values() if lane.is_driving]
    length = section.end - section.start
    n_stretches = max(int(length / STRETCH_M), 1)
    n_steps = max(math.ceil(length / n_stretches / SAMPLE_M), 1)
    s = np.linspace(section.start, section.end, n_stretches * n_steps + 1)
    slices = road.slices(section, s)
    samples = n_steps * np.arange(n_stretches)[:, None] + np.arange(n_steps + 1)

    def cuts(lane: int) -> np.ndarray:
        """The samples of each stretch, a row each, all in driving order."""
        return samples if road.runs_along_s(lane) else len(s) - 1 - samples

    for lane in driving:
        key = LaneKey(road.id, index, lane)
        lanes[key] = range(len(stretches), len(stretches) + n_stretches)
        room = np.sum([slices.width(other) for other in driving if other * lane > 0], axis=0)
        centres, widths, rooms = (row[cuts(lane)] for row in (slices.centre(lane) * TO_CARLA, slices.width(lane), room))
        lengths_m = np.linalg.norm(np.diff(centres[:, :, :2], axis=1), axis=2).sum(axis=1)
        are_narrow, are_closed = widths.min(axis=1) < NARROW_M, (rooms < NARROW_M).mean(axis=1) * lengths_m > PINCH_M
        columns = (column.tolist() for column in (lengths_m, widths.mean(axis=1), are_narrow, are_closed))
        for points, length_m, width_m, is_narrow, is_closed in zip(centres, *columns):
            stretches.append(Stretch(key, points, length_m, width_m, road.junction, is_narrow, is_closed))
            neighbours.append([])

    if road.junction is not None or length < SHORTEST_CHANGE_M:
        return
    for lane in driving:
        for other in {lane - 1, lane + 1}.intersection(driving):
            pairs = zip(lanes[LaneKey(road.id, index, lane)], lanes[LaneKey(road.id, index, other)], cuts(lane))
            for source, via, cut in pairs:
                if not stretches[via].is_narrow and _may_cross(section, lane, other, s[cut.min()], s[cut.max()]):
                    neighbours[source].append(via)


def _may_cross(section: Section, lane: int, other: int, start: float, end: float) -> bool:
    allowed = ("both", "increase" if other > lane else "decrease")
    marks = section.lanes[min(lane, other, key=abs)].mark_spans(start, end)
    return all(mark.lane_change in allowed for _, _, mark in marks)
