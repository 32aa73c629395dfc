"""Driving lanes as chains of nodes about 1 m apart. Traffic and scoring both use them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from .network import Segment, distances_along
from .towns import Town

SPACING_M = 1.0
LONGEST_STEP_M = 1.6


class Lanes(NamedTuple):
    """The lane nodes of several towns, segment after segment, each segment in driving order."""

    first_segment: np.ndarray  # (n_towns + 1,)
    first_node: np.ndarray  # (n_segments + 1,)
    segment_position: np.ndarray  # (n_segments, 3) the position of each segment's first node
    position: np.ndarray  # (m, 3)
    heading: np.ndarray  # (m, 2) unit vectors
    step_m: np.ndarray  # the distance to the next node
    width_m: np.ndarray
    in_junction: np.ndarray
    first_way: np.ndarray  # (m + 1,): node i leads to the nodes ways[first_way[i]:first_way[i + 1]]
    ways: np.ndarray  # narrow lanes are left out

    def segment_starts(self, town: int) -> np.ndarray:
        """Return the first node of each of a town's segments, followed by the end of its last segment."""
        return self.first_node[self.first_segment[town] : self.first_segment[town + 1] + 1]


class LanePosition(NamedTuple):
    """Each ego car's position relative to the nearest lane; all (n,)."""

    offset_m: np.ndarray  # the unsigned distance from the lane's centre
    width_m: np.ndarray
    in_junction: np.ndarray
    is_wrong_way: np.ndarray


def build_lanes(towns: Sequence[Town]) -> Lanes:
    tables, first_node = [], [0]
    ways: list[list[int]] = []
    for town in towns:
        segments = town.network.segments
        nodes = [_nodes(segment) for segment in segments]
        starts = first_node[-1] + np.cumsum([0, *map(len, nodes)])
        for index in range(len(segments)):
            ways += [[node] for node in range(starts[index] + 1, starts[index + 1])]
            ways.append([starts[after] for after in town.network.following(index) if not segments[after].is_narrow])
        tables += nodes
        first_node += starts[1:].tolist()
    table = np.concatenate(tables)
    return Lanes(
        np.cumsum([0, *(len(town.network.segments) for town in towns)]),
        np.array(first_node),
        table[first_node[:-1], :3],
        table[:, :3].copy(),
        table[:, 3:5].copy(),
        table[:, 5].copy(),
        table[:, 6].copy(),
        table[:, 7] > 0,
        np.cumsum([0, *map(len, ways)]),
        np.array([node for onward in ways for node in onward], np.int64),
    )


def _nodes(segment: Segment) -> np.ndarray:
    count = max(round(segment.length_m / SPACING_M), 1)
    along = distances_along(segment.points)
    places = np.arange(count) * along[-1] / count
    poses = [np.interp(places, along, values) for values in (*segment.points.T, *segment.headings().T)]
    constants = max(along[-1] / count, 1e-6), segment.width_m, segment.junction is not None
    return np.column_stack([*poses, np.tile(constants, (count, 1))])


@compiled
def _nearest(lanes: Lanes, town: int, x: float, y: float, z: float) -> int:
    """Return the nearest node. The nearest segment start bounds the distance, which rules out most segments."""
    nodes, starts, first_node = lanes.position, lanes.segment_position, lanes.first_node
    segments = range(lanes.first_segment[town], lanes.first_segment[town + 1])
    least = np.inf
    for segment in segments:
        start_x, start_y, start_z = starts[segment, 0], starts[segment, 1], starts[segment, 2]
        least = min(least, (start_x - x) ** 2 + (start_y - y) ** 2 + (start_z - z) ** 2)
    bound, least, nearest = math.sqrt(least), np.inf, first_node[segments.start]
    for segment in segments:
        reach = bound + LONGEST_STEP_M * (first_node[segment + 1] - first_node[segment])
        if (starts[segment, 0] - x) ** 2 + (starts[segment, 1] - y) ** 2 <= reach**2:
            for node in range(first_node[segment], first_node[segment + 1]):
                squared = (nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2 + (nodes[node, 2] - z) ** 2
                if squared < least:
                    nearest, least = node, squared
    return nearest


@compiled
def locate_on_lanes(lanes: Lanes, towns: np.ndarray, positions: np.ndarray, yaws: np.ndarray) -> LanePosition:
    nodes, n = lanes.position, len(towns)
    found = LanePosition(np.empty(n), np.empty(n), np.empty(n, np.bool_), np.empty(n, np.bool_))
    for i in range(n):
        x, y, z = positions[i]
        nearest = _nearest(lanes, towns[i], x, y, z)
        dx, dy, (cos, sin) = x - nodes[nearest, 0], y - nodes[nearest, 1], lanes.heading[nearest]
        beyond_m = max(abs(dx * cos + dy * sin) - SPACING_M, 0.0)  # past the end of a lane
        found.offset_m[i] = math.hypot(dy * cos - dx * sin, beyond_m)
        found.width_m[i], found.in_junction[i] = lanes.width_m[nearest], lanes.in_junction[nearest]
        found.is_wrong_way[i] = not found.in_junction[i] and cos * math.cos(yaws[i]) + sin * math.sin(yaws[i]) < -0.5
    return found
