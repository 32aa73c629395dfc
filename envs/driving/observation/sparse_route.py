"""The observations `cmd`, `traj` and `traj_plot`: a few waypoints with commands, seen from a noisy GNSS position."""

from itertools import pairwise
from typing import Any

import numpy as np

from ...common.raster import draw_discs
from ..route import Command, Route
from ..world import WorldState
from .birdview import BEHIND_M, SPAN_M, views_from_above

SPACING_M = 50
PASSING_M = 12.0  # a waypoint is passed once it is behind the car and this near
GNSS_NOISE_M = 0.56  # 5e-6 degrees
N_POINTS = 5  # the last that was passed, and the next four
UNIT_M = 100.0
DISC_M = 2.0  # 10 px at 5 px/m


def downsample_route(route: Route) -> np.ndarray:
    """Return (n, 3) x, y and command at both ends, at each change of command, and otherwise every `SPACING_M`."""
    changes = [0, *(np.flatnonzero(np.diff(route.commands)) + 1).tolist(), len(route.points) - 1]
    kept = sorted({changes[-1]}.union(*(range(start, end, SPACING_M) for start, end in pairwise(changes))))
    return np.column_stack([route.points[kept, :2], route.commands[kept]])


class SparseRoutes:
    """Each environment's waypoints. They are tracked and observed from the GNSS fix, never the true position."""

    def __init__(self, n: int) -> None:
        self.plans = [np.zeros((1, 3)) for _ in range(n)]  # each starts at the last waypoint that was passed
        self.fixes = np.zeros((n, 2))
        self._ahead = np.zeros((n, N_POINTS, 3))

    def start(self, index: int, route: Route, state: WorldState, rng: np.random.Generator) -> None:
        self.fixes[index] = state.position[index, :2] + rng.normal(0, GNSS_NOISE_M, 2)
        self._set_plan(index, downsample_route(route))

    def extend(self, index: int, onward: Route) -> None:
        self._set_plan(index, np.concatenate([self.plans[index][:-1], downsample_route(onward)]))

    def track(self, state: WorldState, rngs: list[np.random.Generator]) -> None:
        self.fixes[:] = state.position[:, :2] + [rng.normal(0, GNSS_NOISE_M, 2) for rng in rngs]
        forwards, right = self._in_car_frame(state)[:, 1].T
        for index in np.flatnonzero((forwards < 0) & (np.hypot(forwards, right) < PASSING_M)).tolist():
            if len(self.plans[index]) > 1:
                self._set_plan(index, self.plans[index][1:])

    def observe(self, indices: np.ndarray, state: WorldState, out: dict[str, np.ndarray]) -> None:
        """Write `cmd`, `traj` and `traj_plot` into these rows of `out`, where it has those keys."""
        if "cmd" in out:
            out["cmd"][indices] = np.eye(len(Command))[self._ahead[indices, 0, 2].astype(int)]
        if "traj" in out:
            out["traj"][indices] = self._in_car_frame(state)[indices].reshape(len(indices), -1) / UNIT_M
        if "traj_plot" in out:
            views = views_from_above(state, out["traj_plot"].shape[-1], SPAN_M, BEHIND_M)
            views[:, :2] = self.fixes
            out["traj_plot"][indices] = 0
            centres = np.concatenate([self._ahead[:, :, :2], self.fixes[:, None]], axis=1)
            draw_discs(out["traj_plot"], indices, views, centres, DISC_M, 0, 255)

    def state_dict(self) -> dict[str, Any]:
        return {"points": np.concatenate(self.plans), "counts": list(map(len, self.plans)), "fixes": self.fixes.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.fixes[:] = state["fixes"]
        for index, plan in enumerate(np.split(state["points"], np.cumsum(state["counts"])[:-1])):
            self._set_plan(index, plan)

    def _set_plan(self, index: int, plan: np.ndarray) -> None:
        self.plans[index], self._ahead[index] = plan, plan[np.minimum(np.arange(N_POINTS), len(plan) - 1)]

    def _in_car_frame(self, state: WorldState) -> np.ndarray:
        """Return the waypoints in the car's frame: (n, N_POINTS, 2) m, forwards and to the right."""
        dx, dy = (self._ahead[:, :, :2] - self.fixes[:, None]).transpose(2, 0, 1)
        cos, sin = np.cos(state.yaw)[:, None], np.sin(state.yaw)[:, None]
        return np.stack([dx * cos + dy * sin, dy * cos - dx * sin], axis=-1)
