"""What the task needs of a simulator."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .definitions import CAMERA_AHEAD_M


class Flight(NamedTuple):
    """A row for each environment."""

    position: np.ndarray  # (n, 3) of the drone, as measured
    aim: np.ndarray  # (n, 2) the camera's yaw and pitch, rad
    # (n, 3, 3) the object's position; how far it will move in the next step; and how much that changes in a step
    motion: np.ndarray
    kind: np.ndarray  # (n,) an index into `THINGS`
    room: np.ndarray  # (n,) its number in the group
    hits: np.ndarray  # (n,) of the object on anything but the floor and the drone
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
        """(len(indices), 5): position, yaw and pitch."""
        poses = np.concatenate([self.position[indices], self.aim[indices]], axis=1)
        poses[:, 0] += CAMERA_AHEAD_M * np.cos(poses[:, 3])
        poses[:, 1] += CAMERA_AHEAD_M * np.sin(poses[:, 3])
        return poses


class World(ABC):
    """It keeps `flight` up to date, but for the aim, which the task sets."""

    flight: Flight

    @abstractmethod
    def launch(self, index: int, rng: np.random.Generator) -> None:
        """Put the drone at rest in a room, and throw an object."""

    @abstractmethod
    def advance(self, indices: np.ndarray, velocities_mps: np.ndarray, rngs: list[np.random.Generator]) -> None:
        """One step of these environments. Both other arguments have a row for every environment."""

    @abstractmethod
    def photograph(self, indices: np.ndarray, images: np.ndarray) -> None:
        """Write what these cameras see into their rows of `images`, uint8 (n_envs, 3, size, size)."""

    def furniture(self, index: int) -> np.ndarray:
        """For pictures: (m, 2, 3), the low and the high corner of each solid box that is known."""
        return np.empty((0, 2, 3))

    def state_dict(self) -> dict[str, Any] | None:
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} saves no state.")

    def close(self) -> None:  # noqa: B027 (the embedded world holds nothing to release)
        """Release what it holds outside this process."""
