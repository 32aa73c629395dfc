"""The `World` of the embedded simulator, which steps a whole batch of environments at once."""

from typing import Any, NamedTuple

import numpy as np

from ...common.arrays import copy_structs, restore_structs
from ...common.raster import heights_under
from ..actors import find_hits
from ..car.dynamics import Cars, drive
from ..car.parameters import load_car
from ..map.surfaces import SurfaceKind
from ..map.towns import load_towns
from ..route import Route
from ..settings import DrivingSettings, max_count
from ..world import CARRIAGEWAY, STEP_S, World
from .cameras.rig import CameraRig
from .traffic.traffic import Traffic

SAME_LEVEL_M = 2.0  # a road farther above or below is an overpass
# A car that drives farther in a step could jump a median, so the ground is also checked at these shares of its way.
STRIDE_M, ON_THE_WAY = 0.7, np.arange(1, 8)[:, None] / 8


class Rebound(NamedTuple):
    """Each car's pose before its last step, and whether a collision puts it back there in the next step."""

    position: np.ndarray
    yaw: np.ndarray
    is_due: np.ndarray


class EmbeddedWorld(World):
    """Town files have no poles or walls, so a car collides as soon as its centre leaves the carriageway.

    Under a leaderboard's rules it may mount the sidewalk, and collides only beyond all lanes. If the episode goes on, a
    car that hit that edge or a vehicle ahead is put back where it was, at rest.
    """

    def __init__(self, settings: DrivingSettings, n_envs: int) -> None:
        n_others = max_count(settings.vehicles) + max_count(settings.walkers)
        super().__init__(load_towns(settings.town), load_car(settings.car), n_envs, n_others, settings.has_signals)
        self.physics, self.cars = self.car.physics, Cars.empty(n_envs)
        self.traffic = Traffic(self, settings) if settings.has_traffic else None
        self.rig = CameraRig(self) if settings.has_cameras else None
        self._rebound = Rebound(np.zeros((n_envs, 3)), np.zeros(n_envs), np.zeros(n_envs, np.bool_))
        self._vary_dynamics = settings.vary_dynamics
        self._drivable = CARRIAGEWAY.copy()
        self._drivable[SurfaceKind.RAISED] = settings.has_leaderboard_rules

    def place(self, index: int, town: int, route: Route, rng: np.random.Generator) -> None:
        self.state.clear(index)
        x, y, yaw = route.points[0]
        self.state.town[index], self.state.yaw[index] = town, yaw
        self.state.position[index] = x, y, route.start_height
        self._rebound.is_due[index] = False
        self.cars.reset(index, rng if self._vary_dynamics else None)
        self._copy_ego_to_actors()
        if self.traffic is not None:
            self.traffic.populate(index, rng)
        if self.rig is not None:
            self.rig.reset(index, rng)

    def render_cameras(self, indices: np.ndarray, out: np.ndarray) -> None:
        assert self.rig is not None
        self.rig.draw(indices, out)

    def advance(self, controls: np.ndarray) -> None:
        state, rebound = self.state, self._rebound
        if (due := rebound.is_due).any():
            state.position[due], state.yaw[due] = rebound.position[due], rebound.yaw[due]
            self.cars.stop(due)
        rebound.position[:], rebound.yaw[:], state.control[:] = state.position, state.yaw, controls
        drive(self.physics, self.cars, state.control, STEP_S, state.position, state.yaw, state.velocity, state.gear)
        self._follow_ground()
        self._copy_ego_to_actors()
        if self.traffic is not None:
            self.traffic.advance()
            self._collide()

    def _follow_ground(self) -> None:
        """Put each car at the height of the ground, or report a collision if it met none that it may drive on."""
        state, before = self.state, self._rebound.position
        ground = heights_under(state.position, state.town, self.ground, self._drivable)
        state.collided[:] = np.abs(ground - state.position[:, 2]) > SAME_LEVEL_M
        (fast,) = (state.velocity[:, 0] > STRIDE_M / STEP_S).nonzero()
        if len(fast):
            passed = (before[fast, None] + ON_THE_WAY * (state.position - before)[fast, None]).reshape(-1, 3)
            heights = heights_under(passed, state.town[fast].repeat(len(ON_THE_WAY)), self.ground, self._drivable)
            state.collided[fast] |= (np.abs(heights - passed[:, 2]) > SAME_LEVEL_M).reshape(len(fast), -1).any(axis=1)
        self._rebound.is_due[:] = state.collided
        np.copyto(state.position[:, 2], ground, where=~state.collided)

    def _collide(self) -> None:
        state, actors = self.state, self.actors
        state.hit_id[:] = find_hits(actors, STEP_S)
        hit = np.arange(len(state.hit_id)), state.hit_id
        state.hit_vehicle[:], state.hit_walker[:] = actors.is_vehicle[hit] & (state.hit_id > 0), actors.is_walker[hit]
        state.collided[:] |= state.hit_id > 0
        ahead_m = ((actors.position[hit] - state.position)[:, :2] * actors.heading[:, 0]).sum(axis=1)
        self._rebound.is_due[:] |= state.hit_vehicle & (ahead_m > 0)

    def state_dict(self) -> dict[str, Any]:
        traffic = {} if self.traffic is None else {"traffic": self.traffic.state_dict()}
        return copy_structs(self._parts()) | traffic

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_structs(self._parts(), state)
        self._copy_ego_to_actors()
        if self.traffic is not None and "traffic" in state:
            self.traffic.load_state_dict(state["traffic"])
        elif self.traffic is not None:  # a migration left it out
            for index in range(len(self.state.town)):
                self.traffic.populate(index, np.random.default_rng(index))

    def _parts(self) -> dict[str, Any]:
        looks = {} if self.rig is None else {"looks": self.rig.looks}
        return {"state": self.state, "cars": self.cars, "rebound": self._rebound} | looks
