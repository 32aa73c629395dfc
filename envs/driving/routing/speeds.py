"""The speed limit at each point of a route, and the speed at which to drive there."""

import math

import numpy as np

from ...common.compiling import compiled
from ..map.lanes import Lanes
from ..world import World

CRUISE_SHARE = 0.9  # of the limit
SIDEWAYS_MPS2 = 3.0  # the acceleration that a bend may cause
SLOWING_MPS2 = 2.0  # ahead of a bend or a lower limit
BEND_M = 12  # curvature is averaged over this length, as a driver rounds off the kinks of a lane change
SLOWEST_BEND_MPS = 4.5
NEAR_M = 4.0  # a route point is this near a lane's centre, even in a lane change
HEADING_M = 5.0  # in a junction, a lane at right angles counts as this much farther away


class RouteSpeeds:
    """Arrays of (n_envs, n_points), in m/s. They follow from the routes, so checkpoints do not store them."""

    def __init__(self, world: World) -> None:
        self.world = world
        self.limit_mps, self.cruise_mps = np.zeros((2, len(world.state.town), 1024))

    def compute(self, index: int, points: np.ndarray) -> None:
        """Fill one environment's rows. Its car must be in the route's town already."""
        world, count = self.world, len(points)
        if count > self.limit_mps.shape[1]:
            padding = ((0, 0), (0, 2 * count - self.limit_mps.shape[1]))
            self.limit_mps, self.cruise_mps = np.pad(self.limit_mps, padding), np.pad(self.cruise_mps, padding)
        limits = world.node_limits_mps[_nodes_under(points, world.lanes, world.state.town[index])]
        self.limit_mps[index, :count], self.cruise_mps[index, :count] = limits, cruise_speeds(points, limits)


def cruise_speeds(points: np.ndarray, limits_mps: np.ndarray) -> np.ndarray:
    """Return the speed for each route point. It depends on no earlier point, so dropping those changes nothing."""
    ahead = np.minimum(np.arange(len(points)) + BEND_M, len(points) - 1)
    curvature = np.abs((points[ahead, 2] - points[:, 2] + math.pi) % math.tau - math.pi) / BEND_M
    bend_mps = np.maximum(np.sqrt(SIDEWAYS_MPS2 / (curvature + 1e-9)), SLOWEST_BEND_MPS)
    return _slowed_in_time(np.minimum(CRUISE_SHARE * limits_mps, bend_mps))


@compiled
def _slowed_in_time(speeds: np.ndarray) -> np.ndarray:
    for point in range(len(speeds) - 2, -1, -1):
        speeds[point] = min(speeds[point], math.sqrt(speeds[point + 1] ** 2 + 2 * SLOWING_MPS2))
    return speeds


@compiled
def _nodes_under(points: np.ndarray, lanes: Lanes, town: int) -> np.ndarray:
    """Return, for each route point, the nearest lane node that has the route's heading."""
    nodes, headings, starts, first_node = lanes.position, lanes.heading, lanes.segment_position, lanes.first_node
    segments = range(lanes.first_segment[town], lanes.first_segment[town + 1])
    found, nearest = np.empty(len(points), np.int64), first_node[segments.start]
    for point in range(len(points)):
        x, y, cos, sin = points[point, 0], points[point, 1], math.cos(points[point, 2]), math.sin(points[point, 2])
        least = np.inf
        for segment in segments:
            reach = NEAR_M + lanes.step_m[first_node[segment]] * (first_node[segment + 1] - first_node[segment])
            if (starts[segment, 0] - x) ** 2 + (starts[segment, 1] - y) ** 2 < reach**2:
                for node in range(first_node[segment], first_node[segment + 1]):
                    turned = HEADING_M * (1 - cos * headings[node, 0] - sin * headings[node, 1])
                    cost = math.hypot(nodes[node, 0] - x, nodes[node, 1] - y) + turned
                    if cost < least:
                        nearest, least = node, cost
        found[point] = nearest
    return found
