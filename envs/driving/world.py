"""What the driving task needs of a world: one plain state to read, and a way to move the car."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..common.batch import SimulatorLost
from .actors import Actors
from .map.lanes import Lanes, build_lanes
from .map.stop_lines import build_stop_lines, governed_stretches
from .map.surfaces import Kind, index_towns
from .map.towns import Town
from .routing.planner import Route

STEP_S = 0.1
CAR_LENGTH_M = 4.902  # CARLA's Lincoln MKZ
CAR_WIDTH_M = 2.128
SPEED_LIMIT_MPS = 30 / 3.6  # CARLA's, where no sign gives another; signs are not read
CLEAR_OF_CAR_M = 10.0  # no one starts nearer
WALKING_MPS = (1.0, 2.0)
CARRIAGEWAY = np.isin(np.arange(len(Kind)), [Kind.DRIVING, Kind.PAVED])


class WorldState(NamedTuple):
    """The policy's car: a row for each environment, in CARLA's frame. A world writes these arrays in place."""

    town: np.ndarray  # (n,) index into the world's towns
    position: np.ndarray  # (n, 3) m
    yaw: np.ndarray  # (n,) rad; rising is a right turn
    velocity: np.ndarray  # (n, 2) m/s, forwards and to the right
    control: np.ndarray  # (n, 3) the last throttle, steer and brake
    gear: np.ndarray  # (n,)
    collided: np.ndarray  # (n,) during the last step; with a fixed thing, unless one of the next two is set
    hit_vehicle: np.ndarray
    hit_walker: np.ndarray
    hit_id: np.ndarray  # (n,) tells one such actor from another; 0 for a fixed thing

    @classmethod
    def empty(cls, n: int) -> "WorldState":
        return cls(
            town=np.zeros(n, np.int64),
            position=np.zeros((n, 3)),
            yaw=np.zeros(n),
            velocity=np.zeros((n, 2)),
            control=np.zeros((n, 3)),
            gear=np.ones(n),
            collided=np.zeros(n, np.bool_),
            hit_vehicle=np.zeros(n, np.bool_),
            hit_walker=np.zeros(n, np.bool_),
            hit_id=np.zeros(n, np.int64),
        )

    def clear(self, index: int) -> None:
        for array, at_rest in zip(self, WorldState.empty(1)):
            array[index] = at_rest[0]


class Lights(NamedTuple):
    """(n_envs, n_lines), by the stop lines of each environment's town. A light that is neither is green."""

    is_red: np.ndarray
    is_yellow: np.ndarray


class StartOccupied(SimulatorLost):
    """Something stands where the car should start. If it is so on route after route, the world is broken."""


class World(ABC):
    episodes_per_town = 1  # more where a change of town is costly

    def __init__(self, towns: list[Town], n_envs: int, n_others: int, with_signals: bool) -> None:
        self.towns = towns
        self.ground = index_towns([town.surfaces for town in towns])
        self.signals = [governed_stretches(town) if with_signals else {} for town in towns]
        self.stop_lines = build_stop_lines(towns, self.signals)
        self.state = WorldState.empty(n_envs)
        self.lights = Lights(*np.zeros((2, n_envs, max(map(len, self.signals))), np.bool_))
        self.actors = Actors.empty(n_envs, 1 + n_others)
        self.actors.is_vehicle[:, 0], self.actors.extent[:, 0] = True, (CAR_LENGTH_M / 2, CAR_WIDTH_M / 2)

    @cached_property
    def lanes(self) -> Lanes:
        return build_lanes(self.towns)

    @abstractmethod
    def place(self, index: int, town: int, route: Route, rng: np.random.Generator) -> None:
        """Put one environment's car at rest at the start of a route, among new traffic."""

    @abstractmethod
    def advance(self, controls: np.ndarray) -> None:
        """Apply (n, 3) throttle, steer and brake for `STEP_S`, and fill the state, the actors and the lights."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any] | None:
        """None if the world cannot be saved."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...

    @abstractmethod
    def render_cameras(self, indices: np.ndarray, out: np.ndarray) -> None:
        """Write what the three cameras see into these rows of `out`, if `env.observations` has them."""

    def camera_image(self) -> np.ndarray | None:
        """The view through the windscreen for videos, uint8 (height, width, 3), if `env.camera` has made one."""
        return None

    def close(self) -> None:  # noqa: B027 (the embedded world holds nothing to release)
        """Leave the simulator as it was found."""

    def _list_own_car(self) -> None:
        """Copy the state to slot 0 of the actors."""
        state, actors = self.state, self.actors
        actors.position[:, 0], actors.speed[:, 0] = state.position, state.velocity[:, 0]
        actors.heading[:, 0, 0], actors.heading[:, 0, 1] = np.cos(state.yaw), np.sin(state.yaw)
