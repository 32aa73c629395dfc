"""What the driving task needs of a world: one plain state to read, and a way to move the car."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from ..raster import Shapes
from .planner import Route
from .towns import Town

STEP_S = 0.1
CAR_LENGTH_M = 4.902  # CARLA's Lincoln MKZ
CAR_WIDTH_M = 2.128


class WorldState(NamedTuple):
    """A row for each environment, in CARLA's frame. A world writes these arrays in place."""

    town: np.ndarray  # (n,) index into the world's towns
    position: np.ndarray  # (n, 3) m
    yaw: np.ndarray  # (n,) rad; rising is a right turn
    velocity: np.ndarray  # (n, 2) m/s, forwards and to the right
    control: np.ndarray  # (n, 3) the last throttle, steer and brake
    gear: np.ndarray  # (n,)
    collided: np.ndarray  # (n,) during the last step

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
        )


class World(ABC):
    towns: list[Town]
    ground: Shapes  # of all the towns
    state: WorldState

    @abstractmethod
    def place(self, index: int, town: int, route: Route, rng: np.random.Generator) -> None:
        """Put one environment's car at rest at the start of a route."""

    @abstractmethod
    def advance(self, controls: np.ndarray) -> None:
        """Apply (n, 3) throttle, steer and brake for `STEP_S`, and fill the state."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]: ...

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None: ...
