"""Each environment's route, and the ego car's progress along it."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import copy_arrays, restore_arrays
from ...common.compiling import kernel
from ..route import Route
from ..world import WorldState
from .speeds import RouteSpeeds

LOOK_AHEAD_POINTS = 8  # more than a car passes in one step, and too few to skip to another part of the route


class Progress(NamedTuple):
    """Each ego car's position relative to its route; all (n,)."""

    point: np.ndarray  # the last point that the car passed
    last_point: np.ndarray
    dropped_m: np.ndarray  # the length of an endless route that was discarded behind the car
    along_m: np.ndarray  # from the first point that is kept
    offset_m: np.ndarray  # to the right of the route
    heading_error: np.ndarray  # rad, to the right of the route's heading
    goal: np.ndarray  # the segment where the route ends


class RouteTracker:
    """`speeds` is given with `env.speed_limits`. Then a route must be started after the car is placed in its town."""

    def __init__(self, n: int, speeds: RouteSpeeds | None = None) -> None:
        self.speeds = speeds
        self.points = np.zeros((n, 1024, 3))  # x, y and heading, 1 m apart; grows with the longest route
        kinds = (np.int64, np.int64, float, float, float, float, np.int64)
        self.progress = Progress(*(np.zeros(n, kind) for kind in kinds))

    def start(self, index: int, route: Route) -> None:
        for array in self.progress:
            array[index] = 0
        self._store(index, route.points, route.goal)

    def extend(self, index: int, onward: Route) -> None:
        """Append a route that starts where this one ends, and forget the part behind the car."""
        passed = int(self.progress.point[index])
        ahead = self.points[index, passed : self.progress.last_point[index] + 1]
        self._store(index, np.concatenate([ahead, onward.points[1:]]), onward.goal)
        self.progress.dropped_m[index] += passed
        self.progress.along_m[index] -= passed
        self.progress.point[index] = 0

    def track(self, envs: np.ndarray, state: WorldState) -> None:
        _track(envs, self.points, self.progress, state.position, state.yaw)

    def limit_mps(self, envs: np.ndarray) -> np.ndarray:
        """Return the speed limit at each of these cars' places on their routes."""
        assert self.speeds is not None
        return self.speeds.limit_mps[envs, self.progress.point[envs]]

    def covered_m(self) -> np.ndarray:
        return self.progress.dropped_m + self.progress.along_m

    def length_m(self) -> np.ndarray:
        return self.progress.dropped_m + self.progress.last_point

    def completion(self, index: int) -> float:
        dropped_m = self.progress.dropped_m[index]
        return float(dropped_m + self.progress.along_m[index]) / float(dropped_m + self.progress.last_point[index])

    def state_dict(self) -> dict[str, Any]:
        kept = [points[: last + 1] for points, last in zip(self.points, self.progress.last_point)]
        return {"points": np.concatenate(kept), "progress": copy_arrays(self.progress)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.progress, state["progress"])
        for index, points in enumerate(np.split(state["points"], np.cumsum(self.progress.last_point + 1)[:-1])):
            self._store(index, points, self.progress.goal[index])

    def _store(self, index: int, points: np.ndarray, goal: int) -> None:
        if len(points) > self.points.shape[1]:
            self.points = np.pad(self.points, ((0, 0), (0, 2 * len(points) - self.points.shape[1]), (0, 0)))
        self.points[index, : len(points)] = points
        self.progress.last_point[index], self.progress.goal[index] = len(points) - 1, goal
        if self.speeds is not None:
            self.speeds.compute(index, self.points[index, : len(points)])


@kernel
def _track(envs: np.ndarray, points: np.ndarray, progress: Progress, position: np.ndarray, yaw: np.ndarray) -> None:
    for i in envs:
        end = min(progress.point[i] + LOOK_AHEAD_POINTS, progress.last_point[i])
        for point in range(progress.point[i], end):
            dx, dy = points[i, point + 1, 0] - points[i, point, 0], points[i, point + 1, 1] - points[i, point, 1]
            x, y = position[i, 0] - points[i, point, 0], position[i, 1] - points[i, point, 1]
            length = math.sqrt(dx**2 + dy**2) + 1e-9
            share = (x * dx + y * dy) / length**2
            if share < 1 or point == end - 1:
                progress.point[i] = point
                progress.along_m[i] = point + min(max(share, 0.0), 1.0)
                progress.offset_m[i] = (y * dx - x * dy) / length
                progress.heading_error[i] = (yaw[i] - math.atan2(dy, dx) + math.pi) % math.tau - math.pi
                break
