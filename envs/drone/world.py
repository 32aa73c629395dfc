"""The interface between the drone task and its simulators."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .definitions import CAMERA_AHEAD_M


class Flight(NamedTuple):
    """The state of the drone and the thrown object, one row per environment."""

    position: np.ndarray  # (n, 3) the drone's measured position
    aim: np.ndarray  # (n, 2) the camera's yaw and pitch, rad
    # (n, 3, 3) the object's position, its displacement in the next step, and the change of that per step
    motion: np.ndarray
    kind: np.ndarray  # (n,) an index into `OBJECTS`
    room: np.ndarray  # (n,) the room's number within its split
    hits: np.ndarray  # (n,) the object's collisions with anything but the floor and the drone
    is_caught: np.ndarray
    is_at_rest: np.ndarray

    @classmethod
    def empty(cls, n: int) -> "Flight":
        return cls(
            *(np.zeros((n, *shape)) for shape in ((3,), (2,), (3, 3))),
            *(np.zeros(n, np.int64) for _ in range(3)),
            *(np.zeros(n, np.bool_) for _ in range(2)),
        )

    def camera_poses(self, indices: np.ndarray) -> np.ndarray:
        """The cameras' position, yaw and pitch, (len(indices), 5)."""
        poses = np.concatenate([self.position[indices], self.aim[indices]], axis=1)
        poses[:, 0] += CAMERA_AHEAD_M * np.cos(poses[:, 3])
        poses[:, 1] += CAMERA_AHEAD_M * np.sin(poses[:, 3])
        return poses


class World(ABC):
    """A simulator of the drone task. It updates all of `flight` except `aim`, which the task sets."""

    flight: Flight

    @abstractmethod
    def launch(self, index: int, rng: np.random.Generator) -> None:
        """Put the drone at rest in a room, and throw an object."""

    @abstractmethod
    def advance(self, indices: np.ndarray, velocities_mps: np.ndarray, rngs: list[np.random.Generator]) -> None:
        """Step the environments `indices`. `velocities_mps` and `rngs` have a row for every environment."""

    @abstractmethod
    def render_cameras(self, indices: np.ndarray, images: np.ndarray) -> None:
        """Write what these cameras see into their rows of `images`, uint8 (n_envs, 3, size, size)."""

    def furniture(self, index: int) -> np.ndarray:
        """The known solid boxes, for rendering: (m, 2, 3) low and high corners."""
        return np.empty((0, 2, 3))

    def state_dict(self) -> dict[str, Any] | None:
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} saves no state.")

    def close(self) -> None:  # noqa: B027 (the embedded world holds nothing to release)
        """Release any resources outside this process."""
