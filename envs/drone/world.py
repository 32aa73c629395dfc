"""The interface between the drone task and its simulators."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .definitions import CAMERA_AHEAD_M, HOLD_BELOW_M, LOWEST_M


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

    def extrapolated(self, n_steps: int) -> np.ndarray:
        """The object's positions after each of the next steps at a constant acceleration, (n, n_steps, 3)."""
        steps, (position, per_step, change) = np.arange(1, n_steps + 1)[:, None], self.motion.swapaxes(0, 1)[:, :, None]
        return position + steps * per_step + steps * (steps - 1) / 2 * change


class Future(NamedTuple):
    """The true flight of the object, with a row for each environment and a column for each step to come."""

    path: np.ndarray  # (n, steps, 3) the object's centre
    stations: np.ndarray  # (n, steps, 3) where the drone's centre must be to catch it in that step
    is_open: np.ndarray  # (n, steps) whether the drone has room there
    is_behind: np.ndarray  # (n, steps) whether furniture is on the drone's straight way there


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

    def foresee(self, n_steps: int) -> Future:
        """The object's flight in the next steps if no drone were in its way. By default it knows only of the floor."""
        path = self.flight.extrapolated(n_steps)
        stations = path - (0, 0, HOLD_BELOW_M)
        return Future(path, stations, stations[..., 2] > LOWEST_M, np.zeros(path.shape[:2], np.bool_))

    def furniture(self, index: int) -> np.ndarray:
        """The known solid boxes, for rendering: (m, 2, 3) low and high corners."""
        return np.empty((0, 2, 3))

    def state_dict(self) -> dict[str, Any] | None:
        return None

    def load_state_dict(self, state: dict[str, Any]) -> None:
        raise NotImplementedError(f"{type(self).__name__} saves no state.")

    def close(self) -> None:  # noqa: B027 (the embedded world holds nothing to release)
        """Release any resources outside this process."""
