"""Sidewalks as chains of nodes, with the places where the street can be crossed."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from ...map.network import TO_CARLA
from ...map.opendrive.roads import Road, Section
from ...map.town_cache import cached_for_towns
from ...map.towns import Town
from .records import record_type, table

SPACING_M = 2.0
JOIN_M = 2.0  # two sidewalks whose ends are this near are joined
NARROWEST_M = 1.0
WIDEST_CROSSING_M = 32.0

SIDEWALK_NODE = record_type(
    x=float,
    y=float,
    z=float,
    links=(np.int32, 2),  # its neighbours; -1 at an end
    across=np.int32,  # the node on the other side of the street, or -1
)


class Sidewalks(NamedTuple):
    """The sidewalk nodes of several towns. Town t has the nodes first[t]:first[t + 1]."""

    first: np.ndarray
    nodes: np.ndarray  # (m,) of `SIDEWALK_NODE`
    position: np.ndarray  # (m, 3)


@cached_for_towns
def build_sidewalks(towns: Sequence[Town]) -> Sidewalks:
    points: list[np.ndarray] = []
    links: list[list[int]] = []
    across: list[int] = []
    first = [0]
    for town in towns:
        for road in town.road_map.roads.values():
            for section in road.sections:
                sides = _centre_lines(road, section)
                can_cross = len(sides) == 2 and road.junction is None
                for line, other, to_other in zip(sides, sides[::-1], (1, -1)):
                    start, end = len(points), len(points) + len(line)
                    points += list(line)
                    links += [[n - 1 if n > start else -1, n + 1 if n + 1 < end else -1] for n in range(start, end)]
                    is_near = can_cross & (np.linalg.norm(line - other, axis=1) < WIDEST_CROSSING_M)
                    across += np.where(is_near, np.arange(start, end) + to_other * len(line), -1).tolist()
        _join_ends(points, links, first[-1])
        first.append(len(points))
    position = np.array(points, float).reshape(-1, 3)
    x, y, z = position.T
    nodes = table(SIDEWALK_NODE, len(x), x=x, y=y, z=z, links=np.reshape(links, (-1, 2)), across=across)
    return Sidewalks(np.array(first), nodes, position)


def _centre_lines(road: Road, section: Section) -> list[np.ndarray]:
    """Return the centre line of the innermost sidewalk on each side that has one."""
    length = section.end - section.start
    sidewalks = sorted((lane.id for lane in section.lanes.values() if lane.type in ("sidewalk", "walking")), key=abs)
    if not sidewalks or length < JOIN_M / 2:
        return []
    slices = road.slices(section, np.linspace(section.start, section.end, math.ceil(length / SPACING_M) + 1))
    wide = [lane for lane in sidewalks if slices.width(lane).min() >= NARROWEST_M]
    sides = ([lane for lane in wide if lane * side > 0] for side in (1, -1))
    return [slices.centre(side[0]) * TO_CARLA for side in sides if side]


def _join_ends(points: list[np.ndarray], links: list[list[int]], first: int) -> None:
    """Link the loose ends of sidewalks from node `first` on, the nearest pairs first."""
    cells: dict[tuple[int, int], list[int]] = defaultdict(list)
    pairs = []
    for node in range(first, len(points)):
        if -1 in links[node]:
            column, row = (math.floor(value / JOIN_M) for value in points[node][:2])
            for cell in product(range(column - 1, column + 2), range(row - 1, row + 2)):
                pairs += [(math.dist(points[node], points[other]), node, other) for other in cells[cell]]
            cells[column, row].append(node)
    for distance, node, other in sorted(pairs):
        if distance < JOIN_M and -1 in links[node] and -1 in links[other] and other not in links[node]:
            links[node][links[node].index(-1)], links[other][links[other].index(-1)] = other, node
