"""The world that needs no server."""

from typing import Any

import numpy as np

from ..arrays import copy_arrays, restore_arrays
from ..raster import heights_under
from .planner import Route
from .surfaces import Kind, index_towns
from .towns import Town
from .vehicle import Cars, drive
from .world import STEP_S, World, WorldState

CARRIAGEWAY = np.isin(np.arange(len(Kind)), [Kind.DRIVING, Kind.PAVED])
SAME_LEVEL_M = 2.0  # a road farther above or below is an overpass


class EmbeddedWorld(World):
    """Town files have no poles or walls, so a car collides as soon as its centre leaves the carriageway."""

    def __init__(self, towns: list[Town], n_envs: int, vary_dynamics: bool) -> None:
        self.towns = towns
        self.ground = index_towns([town.surfaces for town in towns])
        self.state = WorldState.empty(n_envs)
        self.cars = Cars.empty(n_envs)
        self._vary_dynamics = vary_dynamics

    def place(self, index: int, town: int, route: Route, rng: np.random.Generator) -> None:
        for array, at_rest in zip(self.state, WorldState.empty(1)):
            array[index] = at_rest[0]
        x, y, yaw = route.points[0]
        self.state.town[index], self.state.yaw[index] = town, yaw
        self.state.position[index] = x, y, route.start_height
        self.cars.renew(index, rng if self._vary_dynamics else None)

    def advance(self, controls: np.ndarray) -> None:
        state = self.state
        state.control[:] = controls
        drive(self.cars, state.control, STEP_S, state.position, state.yaw, state.velocity, state.gear)
        ground = heights_under(state.position, state.town, self.ground, CARRIAGEWAY)
        state.collided[:] = np.abs(ground - state.position[:, 2]) > SAME_LEVEL_M
        np.copyto(state.position[:, 2], ground, where=~state.collided)

    def state_dict(self) -> dict[str, Any]:
        return {"state": copy_arrays(self.state), "cars": copy_arrays(self.cars)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.state, state["state"])
        restore_arrays(self.cars, state["cars"])
