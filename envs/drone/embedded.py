"""The built-in simulator of the drone task."""

from typing import Any

import numpy as np

from ..common.arrays import copy_structs, restore_structs
from .definitions import BODY_RADIUS_M, LAST_FRAME, LAUNCHER_M, START_HEIGHT_M, STEP_S
from .objects import OBJECTS
from .physics import Bodies, advance, count_hits, foresee
from .rooms import MAX_BOXES, Room, make_room
from .scenes import Scenes
from .settings import DroneSettings
from .throws import difficulty, sample_throw
from .world import Flight, Future, World

CLEARANCE_M = BODY_RADIUS_M + 0.1  # around the line from the drone to the launcher
MAX_DRAWS = 100_000
PROBE_DRAWS = 2000  # a difficulty found within this many draws is almost surely found within `MAX_DRAWS`


class EmbeddedWorld(World):
    """A throw's hits are counted over a flight without the drone, so its difficulty is the same for any policy."""

    def __init__(self, settings: DroneSettings, n: int) -> None:
        self.settings, self.flight, self.scenes = settings, Flight.empty(n), Scenes(n)
        self.bodies = Bodies(np.zeros((n, 3)), np.zeros((n, 3)), np.zeros((n, MAX_BOXES, 2, 3)), np.zeros(n, np.int64))
        self._kinds, (self._group, self._rooms) = settings.kinds, settings.rooms
        self.launch(0, np.random.default_rng(0), PROBE_DRAWS)  # fail early if the difficulty is unreachable

    def launch(self, index: int, rng: np.random.Generator, n_draws: int = MAX_DRAWS) -> None:
        flight, bodies = self.flight, self.bodies
        for _ in range(n_draws):
            number = self._rooms[rng.integers(len(self._rooms))]
            room, throw = make_room(self._group, number), sample_throw(self._kinds, rng)
            start = _sample_start(room, rng)
            thrown = OBJECTS[throw.kind]
            bodies.velocity[index] = throw.velocity_mps
            bodies.material[index] = thrown.radius_m, thrown.drag_per_s, thrown.restitution
            bodies.n_solid[index] = room.n_solid
            bodies.boxes[index, : room.n_solid] = room.boxes[: room.n_solid] - start
            hits = count_hits(bodies, index, np.array(LAUNCHER_M), LAST_FRAME, STEP_S)
            if self.settings.difficulty in ("any", difficulty(hits)):
                break
        else:
            raise ValueError(
                f"None of {n_draws:,} throws of these objects in these rooms is {self.settings.difficulty}. "
                "Change env.difficulty, env.objects or env.room."
            )
        flight.position[index], flight.motion[index, 0] = 0, LAUNCHER_M
        flight.kind[index], flight.room[index], flight.hits[index] = throw.kind, number, hits
        flight.is_caught[index] = flight.is_at_rest[index] = False
        self.scenes.set_up(index, room, start, throw.kind, rng)

    def advance(self, indices: np.ndarray, velocities_mps: np.ndarray, rngs: list[np.random.Generator]) -> None:
        moves = velocities_mps * STEP_S
        if self.settings.movement_noise:
            for index in indices[moves[indices].any(axis=1)]:
                moves[index] += rngs[index].normal(0, self.settings.movement_noise / 3, 3)
        advance(self.flight, self.bodies, indices, moves, STEP_S)
        self.scenes.rotate_objects(indices)

    def render_cameras(self, indices: np.ndarray, images: np.ndarray) -> None:
        flight = self.flight
        self.scenes.draw(images, indices, flight.camera_poses(indices), flight.kind[indices], flight.motion[indices, 0])

    def foresee(self, n_steps: int) -> Future:
        shape = len(self.flight.kind), n_steps
        future = Future(*np.empty((2, *shape, 3)), *np.empty((2, *shape), np.bool_))
        foresee(self.flight, self.bodies, future, STEP_S)
        return future

    def furniture(self, index: int) -> np.ndarray:
        return self.bodies.boxes[index, : self.bodies.n_solid[index]]

    def _structs(self) -> dict[str, Any]:
        scenes = self.scenes
        return {"flight": self.flight, "bodies": self.bodies, "staging": scenes.state, "looks": scenes.looks}

    def state_dict(self) -> dict[str, Any]:
        return copy_structs(self._structs())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_structs(self._structs(), state)


def _sample_start(room: Room, rng: np.random.Generator) -> np.ndarray:
    """A random start with nothing between the drone and the launcher. Every room has such positions."""
    solids = room.boxes[: room.n_solid]
    while True:
        start = np.array([*rng.uniform(0, room.size_m[:2] - (LAUNCHER_M[0], 0)), START_HEIGHT_M])
        low, high = start - CLEARANCE_M, start + LAUNCHER_M + (CLEARANCE_M, CLEARANCE_M, 0.15)
        if not ((low < solids[:, 1]) & (solids[:, 0] < high)).all(axis=1).any():
            return start
