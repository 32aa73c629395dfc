"""The drone task in AI2-THOR, whose axes are right, up and forwards. Tested only against a mock of Unity."""

import logging
import math
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from ..common.batch import SimulatorGone, SimulatorLost
from .definitions import FIELD_OF_VIEW_RAD, LAUNCHER_M, START_HEIGHT_M, STEP_S
from .objects import NAMES
from .settings import DroneSettings
from .throws import Throw, sample_throw
from .world import Flight, World

log = logging.getLogger(__name__)

FIRST_FLOOR_PLAN = {"train": 201, "validation": 221, "test": 226}
MIN_FRAME_PIXELS = 300  # smaller frames are scaled down from this
GRID_M = 0.25  # the spacing of AI2-THOR's reachable positions
LAUNCH_TRIES = 3
REPLAYS = 5  # how often to throw in one Unity, while its physics runs past the throw's first step
IDLE_TRIES = 20  # how often to wait for the physics to advance within one step
THROWS_PER_START = 50  # Unity is restarted after this many throws, as in Visual Reaction
REST_M = 1e-5
_IRREGULAR_TYPES = {"glass_bottle": "Bottle", "basketball": "BasketBall"}
_RETRYABLE = (RuntimeError, OSError)  # a crash, a timeout or a failed action; a ValueError would just recur


def object_type(kind: int) -> str:
    return _IRREGULAR_TYPES.get(NAMES[kind]) or NAMES[kind].title().replace("_", "")


def _to_thor(vector: Any) -> dict[str, float]:
    return dict(zip("zxy", map(float, vector)))


def _from_thor(vector: dict[str, float]) -> np.ndarray:
    return np.array([vector[axis] for axis in "zxy"])


def _camera_angles(aim: np.ndarray) -> dict[str, float]:
    yaw, pitch = np.degrees(aim).tolist()
    return {"rotation": yaw, "horizon": -pitch}


class _Unity:
    """One AI2-THOR controller and its current throw."""

    def __init__(self, settings: DroneSettings) -> None:
        self.settings, self.n_throws = settings, 0
        self.controller: Any = None
        self.start, self.velocity, self.object_id = np.zeros(3), np.zeros(3), ""
        self._first_step: dict[str, Any] | None = None  # the metadata of a step that `fly` has yet to report

    def do(self, action: str, **arguments: Any) -> dict[str, Any]:
        try:
            return self.controller.step(action=action, raise_for_failure=True, **arguments).metadata
        except ValueError as error:
            self.stop()
            raise SimulatorGone(
                f"This build of AI2-THOR refuses the action {action}: {error}. "
                "Name one with the drone's actions, by commit_id or local_executable_path in env.thor_options."
            ) from error

    def launch(self, scene: str, throw: Throw, choice: float, aim: np.ndarray) -> None:
        """Throw, and wait for exactly one physics step. `choice`, in [0, 1), selects the drone's start.

        Unity answers a launch before that step, after it, or later still. As in Visual Reaction, the first frame is
        the one at `currentTime` 0.02, and a throw that has gone past it is made again.
        """
        for _ in range(REPLAYS):
            metadata, n_steps = self._wait_for_physics(self._throw(scene, throw, choice, aim), since_s=0.0)
            if n_steps == 1:
                self._first_step = metadata
                return
        raise RuntimeError(f"its physics ran past the first step of {REPLAYS} launches")

    def _throw(self, scene: str, throw: Throw, choice: float, aim: np.ndarray) -> dict[str, Any]:
        if self.controller is None or self.n_throws >= THROWS_PER_START:
            self._start(scene)
        self.controller.reset(scene)
        self.n_throws += 1
        starts = _starts(self.do("GetReachablePositions")["actionReturn"], scene)
        self.start, self.velocity = starts[int(choice * len(starts))], np.zeros(3)
        self.do("SpawnDroneLauncher", position=_to_thor(self.start + LAUNCHER_M))
        self.do("FlyAssignStart", position=_to_thor(self.start), **_to_thor(self.start + LAUNCHER_M))
        self.do("FlyTo", x=0, y=0, z=0, **_camera_angles(aim))
        self.do("ChangeAutoResetTimeScale", timeScale=1.0)
        self.do("ChangeFixedDeltaTime", fixedDeltaTime=STEP_S)
        noise = {"dronePositionRandomNoiseSigma": self.settings.movement_noise}
        before = {entry["objectId"] for entry in self.do("ChangeDronePositionRandomNoiseSigma", **noise)["objects"]}
        kind = {"objectName": object_type(throw.kind), "objectRandom": False}
        metadata = self.do("LaunchDroneObject", moveMagnitude=float(throw.force_n), **kind, **_to_thor(throw.direction))
        new = [entry["objectId"] for entry in metadata["objects"] if entry["objectId"] not in before]
        if len(new) != 1:
            raise RuntimeError(f"launching a {kind['objectName']} added {len(new)} objects to the scene")
        self.object_id = new[0]
        return metadata

    def _start(self, scene: str) -> None:
        from ai2thor.controller import Controller

        self.stop()
        size = max(self.settings.image_size, MIN_FRAME_PIXELS)
        view = {"width": size, "height": size, "fieldOfView": round(math.degrees(FIELD_OF_VIEW_RAD))}
        try:
            self.controller = Controller(**self.settings.thor_options | view | {"agentMode": "drone", "scene": scene})
        except Exception as error:  # AI2-THOR raises plain Exceptions, as for a missing display
            raise RuntimeError(f"it did not start: {error}") from error

    def fly(self, velocity: np.ndarray, aim: np.ndarray) -> tuple[dict[str, Any], int]:
        """Take one step. Return AI2-THOR's metadata and the number of physics steps that passed."""
        if self._first_step is not None:  # the drone waits in that step, so there is no command to send
            metadata, self._first_step = self._first_step, None
            return metadata, 1
        began_s = self.controller.last_event.metadata["currentTime"]
        metadata = self.do("FlyTo", **_to_thor(velocity - self.velocity), **_camera_angles(aim))
        self.velocity = velocity.copy()
        return self._wait_for_physics(metadata, began_s)

    def _wait_for_physics(self, metadata: dict[str, Any], since_s: float) -> tuple[dict[str, Any], int]:
        for _ in range(IDLE_TRIES):
            if (n_steps := round((metadata["currentTime"] - since_s) / STEP_S)) > 0:
                return metadata, n_steps
            metadata = self.do("Pass")
        raise RuntimeError(f"its physics stood still for {IDLE_TRIES} actions")

    def thrown(self, metadata: dict[str, Any]) -> dict[str, Any]:
        for entry in metadata["objects"]:
            if entry["objectId"] == self.object_id:
                return entry
        raise RuntimeError(f"the thrown object {self.object_id} has left the scene")

    def stop(self) -> None:
        controller, self.controller, self.n_throws = self.controller, None, 0
        if controller is not None:
            with suppress(*_RETRYABLE, AttributeError):  # after a crash the controller may have no server
                controller.stop()


def _starts(reachable: list[dict[str, float]], scene: str) -> list[np.ndarray]:
    """The start positions that have free floor all the way to the launcher."""
    cells = {(round(point["z"] / GRID_M), round(point["x"] / GRID_M)): _from_thor(point) for point in reachable}
    ahead = range(round(LAUNCHER_M[0] / GRID_M) + 1)
    clear = [cell for cell in sorted(cells) if all((cell[0] + step, cell[1]) in cells for step in ahead)]
    if not clear:
        raise RuntimeError(f"{scene} has no {LAUNCHER_M[0]:g} m of free floor for a throw")
    return [np.array([*cells[cell][:2], START_HEIGHT_M]) for cell in clear]


class ThorWorld(World):
    """One Unity process per environment. The object's motion is estimated from its last positions."""

    def __init__(self, settings: DroneSettings, n: int) -> None:
        self.settings, self.flight, self._unities = settings, Flight.empty(n), [_Unity(settings) for _ in range(n)]
        self._last_steps, self._has_skipped = np.full((n, 3), np.nan), False

    def launch(self, index: int, rng: np.random.Generator) -> None:
        unity, flight, (group, rooms) = self._unities[index], self.flight, self.settings.rooms
        for tries_left in reversed(range(LAUNCH_TRIES)):
            number, throw = rooms[rng.integers(len(rooms))], sample_throw(self.settings.kinds, rng)
            scene = f"FloorPlan{FIRST_FLOOR_PLAN[group] + number}_physics"
            try:
                unity.launch(scene, throw, rng.uniform(), flight.aim[index])
                break
            except _RETRYABLE as error:
                unity.stop()
                if not tries_left:
                    raise SimulatorLost(
                        f"AI2-THOR failed {LAUNCH_TRIES} throws in a row, the last because {error}. "
                        "Check its display and its build, in env.thor_options."
                    ) from error
        flight.kind[index], flight.room[index], self._last_steps[index] = throw.kind, number, np.nan
        flight.position[index] = flight.motion[index] = flight.hits[index] = 0
        flight.motion[index, 0], flight.is_caught[index], flight.is_at_rest[index] = LAUNCHER_M, False, False

    def advance(self, indices: np.ndarray, velocities_mps: np.ndarray, rngs: list[np.random.Generator]) -> None:
        for index in indices.tolist():
            unity, motion = self._unities[index], self.flight.motion[index]
            before = motion[0].copy()
            try:
                metadata, n_steps = unity.fly(velocities_mps[index], self.flight.aim[index])
                self._read(index, metadata)
            except _RETRYABLE as error:
                unity.stop()
                raise SimulatorLost(f"AI2-THOR was lost in a throw: {error}.") from error
            if n_steps > 1 and not self._has_skipped:
                log.warning("AI2-THOR took several physics steps for one action. The drone misses those frames.")
                self._has_skipped = True
            step = (motion[0] - before) / n_steps
            change = (step - self._last_steps[index]) / n_steps  # NaN in the first step
            self.flight.is_at_rest[index] = np.abs([step, change]).max() < REST_M
            motion[1:], self._last_steps[index] = (step + np.nan_to_num(change), np.nan_to_num(change)), step

    def _read(self, index: int, metadata: dict[str, Any]) -> None:
        unity, flight = self._unities[index], self.flight
        entry = unity.thrown(metadata)
        flight.position[index] = _from_thor(metadata["agent"]["position"]) - unity.start
        flight.motion[index, 0] = _from_thor(entry["position"]) - unity.start
        flight.is_caught[index], flight.is_at_rest[index] = entry["isCaught"], False
        flight.hits[index] = entry["numSimObjHits"] + entry["numStructureHits"]

    def render_cameras(self, indices: np.ndarray, images: np.ndarray) -> None:
        for index in indices.tolist():
            frame = Image.fromarray(self._unities[index].controller.last_event.frame)
            images[index] = np.asarray(frame.resize(images.shape[2:], Image.Resampling.BOX)).transpose(2, 0, 1)

    def close(self) -> None:
        for unity in self._unities:
            unity.stop()
