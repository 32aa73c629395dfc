"""Driving lanes as chains of nodes about a metre apart: what traffic rolls on, and what tells a car where it is."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from .network import Stretch, distances_along
from .towns import Town

SPACING_M = 1.0
LONGEST_STEP_M = 1.6


class Lanes(NamedTuple):
    """Of several towns, stretch after stretch, each in driving order."""

    first_stretch: np.ndarray  # (n_towns + 1,)
    first_node: np.ndarray  # (n_stretches + 1,)
    stretch_position: np.ndarray  # (n_stretches, 3), of that node
    position: np.ndarray  # (m, 3)
    heading: np.ndarray  # (m, 2) unit vectors
    step_m: np.ndarray  # to the next node
    width_m: np.ndarray
    in_junction: np.ndarray
    first_way: np.ndarray  # (m + 1,): node i leads to ways[first_way[i]:first_way[i + 1]], never onto a narrow lane
    ways: np.ndarray

    def stretch_starts(self, town: int) -> np.ndarray:
        """The first node of each of a town's stretches, and the end of its last."""
        return self.first_node[self.first_stretch[town] : self.first_stretch[town + 1] + 1]


class Whereabouts(NamedTuple):
    """Of each car, on the nearest lane; all (n,)."""

    offset_m: np.ndarray  # from its centre, to either side
    width_m: np.ndarray
    in_junction: np.ndarray
    is_wrong_way: np.ndarray


def build_lanes(towns: Sequence[Town]) -> Lanes:
    tables, first_node = [], [0]
    ways: list[list[int]] = []
    for town in towns:
        stretches = town.network.stretches
        nodes = [_nodes(stretch) for stretch in stretches]
        starts = first_node[-1] + np.cumsum([0, *map(len, nodes)])
        for index in range(len(stretches)):
            ways += [[node] for node in range(starts[index] + 1, starts[index + 1])]
            ways.append([starts[after] for after in town.network.following(index) if not stretches[after].is_narrow])
        tables += nodes
        first_node += starts[1:].tolist()
    table = np.concatenate(tables)
    return Lanes(
        np.cumsum([0, *(len(town.network.stretches) for town in towns)]),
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


def _nodes(stretch: Stretch) -> np.ndarray:
    count = max(round(stretch.length_m / SPACING_M), 1)
    along = distances_along(stretch.points)
    places = np.arange(count) * along[-1] / count
    poses = [np.interp(places, along, values) for values in (*stretch.points.T, *stretch.headings().T)]
    constants = max(along[-1] / count, 1e-6), stretch.width_m, stretch.junction is not None
    return np.column_stack([*poses, np.tile(constants, (count, 1))])


@compiled
def _nearest(lanes: Lanes, town: int, x: float, y: float, z: float) -> int:
    """The nearest start of a stretch bounds the distance, which rules out all but a few stretches."""
    nodes, starts, first_node = lanes.position, lanes.stretch_position, lanes.first_node
    stretches = range(lanes.first_stretch[town], lanes.first_stretch[town + 1])
    least = np.inf
    for stretch in stretches:
        least = min(
            least, (starts[stretch, 0] - x) ** 2 + (starts[stretch, 1] - y) ** 2 + (starts[stretch, 2] - z) ** 2
        )
    bound, least, nearest = math.sqrt(least), np.inf, first_node[stretches.start]
    for stretch in stretches:
        reach = bound + LONGEST_STEP_M * (first_node[stretch + 1] - first_node[stretch])
        if (starts[stretch, 0] - x) ** 2 + (starts[stretch, 1] - y) ** 2 <= reach**2:
            for node in range(first_node[stretch], first_node[stretch + 1]):
                squared = (nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2 + (nodes[node, 2] - z) ** 2
                if squared < least:
                    nearest, least = node, squared
    return nearest


@compiled
def whereabouts(lanes: Lanes, towns: np.ndarray, positions: np.ndarray, yaws: np.ndarray) -> Whereabouts:
    nodes, n = lanes.position, len(towns)
    found = Whereabouts(np.empty(n), np.empty(n), np.empty(n, np.bool_), np.empty(n, np.bool_))
    for i in range(n):
        x, y, z = positions[i]
        nearest = _nearest(lanes, towns[i], x, y, z)
        dx, dy, (cos, sin) = x - nodes[nearest, 0], y - nodes[nearest, 1], lanes.heading[nearest]
        beyond_m = max(abs(dx * cos + dy * sin) - SPACING_M, 0.0)  # past the end of a lane
        found.offset_m[i] = math.hypot(dy * cos - dx * sin, beyond_m)
        found.width_m[i], found.in_junction[i] = lanes.width_m[nearest], lanes.in_junction[nearest]
        found.is_wrong_way[i] = not found.in_junction[i] and cos * math.cos(yaws[i]) + sin * math.sin(yaws[i]) < -0.5
    return found
