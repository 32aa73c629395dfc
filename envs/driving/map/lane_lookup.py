"""Finding the lane node nearest to a point, or the one that a vehicle or a point of a route is following."""

import math

import numpy as np

from ...common.compiling import inlined, kernel, widen
from ...common.grid import Grid, entries_at, grid_of_points
from .lanes import Lanes

HEADING_M = 5.0  # in a junction, a lane at right angles counts as this much farther away
NEAR_M = 2.0  # a search first looks for nodes this near, which finds one from anywhere in a lane of usual width
WIDE_M = 12.0  # and then this near

LaneGrid = tuple[Grid, Grid]


def build_lane_grid(lanes: Lanes) -> LaneGrid:
    first = lanes.first_node[lanes.first_segment]
    near = grid_of_points(lanes.position, NEAR_M, first, NEAR_M)
    return near, grid_of_points(lanes.position, WIDE_M, first, WIDE_M)


@inlined
def nearest_node(lanes: Lanes, grid: LaneGrid, town: int, x: float, y: float, z: float) -> int:
    nodes, nearest, least = lanes.position, 0, np.inf
    for level, reach_m in enumerate((NEAR_M, WIDE_M)):
        items = grid[level].items
        for entry in entries_at(grid[level], town, x, y):
            node = widen(items[entry])
            squared = (nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2 + (nodes[node, 2] - z) ** 2
            if squared < least:
                nearest, least = node, squared
        if least <= reach_m**2:
            return nearest
    for node in range(lanes.first_node[lanes.first_segment[town]], lanes.first_node[lanes.first_segment[town + 1]]):
        squared = (nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2 + (nodes[node, 2] - z) ** 2
        if squared < least:
            nearest, least = node, squared
    return nearest


@inlined
def node_under(lanes: Lanes, grid: LaneGrid, town: int, x: float, y: float, cos: float, sin: float) -> int:
    """Return the nearest node that runs the way of (cos, sin), or -1 if the pose is far from every lane.

    A node counts as farther the more it is turned, by up to twice `HEADING_M`.
    """
    nodes, headings, nearest, least = lanes.position, lanes.heading, -1, WIDE_M
    for level in range(2):
        items = grid[level].items
        for entry in entries_at(grid[level], town, x, y):
            node = widen(items[entry])
            squared = (nodes[node, 0] - x) ** 2 + (nodes[node, 1] - y) ** 2
            if squared < least**2:
                cost = math.sqrt(squared) + HEADING_M * (1 - cos * headings[node, 0] - sin * headings[node, 1])
                if cost < least:
                    nearest, least = node, cost
        if least <= NEAR_M:
            break
    return nearest


@kernel
def nodes_along(points: np.ndarray, town: int, lanes: Lanes, grid: LaneGrid, out: np.ndarray) -> None:
    """Find `node_under` each (x, y, heading) of a route. A point far from every lane gets the node before."""
    last = lanes.first_node[lanes.first_segment[town]]
    for row in range(len(points)):
        cos, sin = math.cos(points[row, 2]), math.sin(points[row, 2])
        node = node_under(lanes, grid, town, points[row, 0], points[row, 1], cos, sin)
        out[row] = last = node if node >= 0 else last
