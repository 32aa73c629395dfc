"""Finding the lane that a vehicle, or a point of a route, is following."""

import math

import numpy as np

from ...common.compiling import compiled
from .lanes import Lanes

NEAR_M = 4.0  # a pose is this near a lane's centre, even in a lane change
HEADING_M = 5.0  # in a junction, a lane at right angles counts as this much farther away


@compiled
def nodes_under(poses: np.ndarray, towns: np.ndarray, lanes: Lanes) -> np.ndarray:
    """Return the nearest lane node that runs the same way, for each of (n, 3) x, y and heading in `towns` (n,).

    A pose that is far from every lane gets the node of the pose before it.
    """
    nodes, headings, starts, first_node = lanes.position, lanes.heading, lanes.segment_position, lanes.first_node
    found, nearest, step_m = np.empty(len(poses), np.int64), 0, lanes.step_m
    for row in range(len(poses)):
        x, y, cos, sin = poses[row, 0], poses[row, 1], math.cos(poses[row, 2]), math.sin(poses[row, 2])
        least = np.inf
        for segment in range(lanes.first_segment[towns[row]], lanes.first_segment[towns[row] + 1]):
            reach = NEAR_M + step_m[first_node[segment]] * (first_node[segment + 1] - first_node[segment])
            if (starts[segment, 0] - x) ** 2 + (starts[segment, 1] - y) ** 2 < reach**2:
                for node in range(first_node[segment], first_node[segment + 1]):
                    turned = HEADING_M * (1 - cos * headings[node, 0] - sin * headings[node, 1])
                    cost = math.hypot(nodes[node, 0] - x, nodes[node, 1] - y) + turned
                    if cost < least:
                        nearest, least = node, cost
        found[row] = nearest
    return found
