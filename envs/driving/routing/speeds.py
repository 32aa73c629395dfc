"""The speed limit at each point of a route, and the speed at which to drive there."""

import math

import numpy as np

from ...common.compiling import compiled
from ..map.lane_lookup import nodes_along
from ..world import World

CRUISE_SHARE = 0.85  # of the limit, so that a car that overshoots as it accelerates stays under it
SIDEWAYS_MPS2 = 3.0  # the acceleration that a bend may cause
SLOWING_MPS2 = 2.0  # ahead of a bend or a lower limit
BEND_M = 12  # curvature is averaged over this length, as a driver rounds off the kinks of a lane change
SLOWEST_BEND_MPS = 4.5


class RouteSpeeds:
    """Arrays of (n_envs, n_points), in m/s. They follow from the routes, so checkpoints do not store them."""

    def __init__(self, world: World) -> None:
        self.world, self._node_limits_mps = world, world.node_limits_mps
        self.limit_mps, self.cruise_mps = np.zeros((2, len(world.state.town), 1024))

    def compute(self, index: int, points: np.ndarray) -> None:
        """Fill one environment's rows. Its car must be in the route's town already."""
        world, count = self.world, len(points)
        if count > self.limit_mps.shape[1]:
            padding = ((0, 0), (0, 2 * count - self.limit_mps.shape[1]))
            self.limit_mps, self.cruise_mps = np.pad(self.limit_mps, padding), np.pad(self.cruise_mps, padding)
        nodes = np.empty(count, np.int64)
        nodes_along(points, world.state.town[index], world.lanes, world.lane_grid, nodes)
        limits = self._node_limits_mps[nodes]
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
