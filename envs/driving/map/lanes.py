"""Driving lanes as chains of nodes about 1 m apart. Traffic and scoring both use them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .network import Segment, distances_along
from .town_cache import cached_for_towns
from .towns import Town

SPACING_M = 1.0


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


@cached_for_towns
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
