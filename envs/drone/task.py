"""The drone's task: catch what is thrown."""

from typing import Any, NamedTuple

import numpy as np

from ..common.arrays import copy_arrays, restore_arrays
from ..common.batch import BatchSimulator, Outcome
from ..common.rngs import Rngs
from . import definitions
from .definitions import FIRST_PITCH_RAD, HOLD_BELOW_M, LAST_FRAME, MAX_AIM_RAD, MAX_THRUST_MPS, N_FRAMES, STEP_S
from .expert import expert_actions
from .objects import NAMES
from .picture import draw_picture
from .settings import DroneSettings
from .throws import difficulty
from .world import World

DISTANCE_COST = 0.01  # for each metre, in each step


class History(NamedTuple):
    """The drone's controls and its recent frames, one row per environment."""

    frame: np.ndarray  # (n,) steps since the launch
    velocity: np.ndarray  # (n, 3) m/s, the sum of the thrusts; hitting a wall does not reset it
    thrust: np.ndarray  # (n, 3) of the last action
    frames: np.ndarray  # (n, N_FRAMES, 3, size, size), the oldest first
    poses: np.ndarray  # (n, N_FRAMES, 5)
    paths: np.ndarray  # (n, LAST_FRAME + 1, 2, 3) the drone's and the object's positions so far


class DroneTask(BatchSimulator):
    """A drone hovers 2 m from a launcher, watches three frames of a throw, and must catch the object within 1 s.

    A step is 0.02 s. Axes are forwards, to the right and up; positions are metres from the drone's start.

    Observation:
        "frames", uint8 (9, size, size): red, green and blue of the last three frames, the oldest first.
        "poses", float32 (15,): the camera's position, yaw and pitch (rad) at each of them.
        "state", float32 (10,): the drone's position, its velocity (m/s), its last thrust, and its mobility.
    Action, (5,) in [-1, 1]: the thrust along each axis, where 1 adds 0.5 m/s times the mobility; then the camera's yaw
        in units of pi, and its pitch in units of pi / 2.
    Reward: 1 for a catch, less 0.01 for each metre from the drone to the point 0.44 m below the object.
    Terminates when the object touches the basket's opening, or has come to rest. Truncates after 47 steps.
    """

    steps_per_second = round(1 / STEP_S)
    slow_motion = 5

    def __init__(self, settings: DroneSettings, world: World) -> None:
        self.settings, self.world, self.flight = settings, world, world.flight
        n = self.n_envs = len(self.flight.kind)
        self.observation_space = definitions.observation_space(settings.image_size)
        self.action_space = definitions.action_space()
        self._new_frames = np.zeros((n, 3, settings.image_size, settings.image_size), np.uint8)
        frames = np.zeros((n, N_FRAMES, *self._new_frames.shape[1:]), np.uint8)
        poses, paths = np.zeros((n, N_FRAMES, 5)), np.zeros((n, LAST_FRAME + 1, 2, 3))
        self.log = History(np.zeros(n, np.int64), np.zeros((n, 3)), np.zeros((n, 3)), frames, poses, paths)
        self._rngs, self._terms = Rngs(n), {"catch": np.zeros(n), "distance": np.zeros(n)}
        self._live_envs = np.arange(n)

    def narrow_to(self, indices: np.ndarray) -> None:
        self._live_envs = indices

    def reset(self, index: int, seed: int | None = None, options: dict | None = None) -> None:
        self._rngs.seed(index, seed)
        self.log.frame[index] = self.log.velocity[index] = self.log.thrust[index] = 0
        self.flight.aim[index] = 0, FIRST_PITCH_RAD
        self.world.launch(index, self._rngs[index])
        self.log.paths[index] = self.flight.position[index], self.flight.motion[index, 0]
        for _ in range(N_FRAMES):
            self._advance(np.array([index]))

    def step(self, actions: np.ndarray, outcome: Outcome) -> None:
        self._check_box_actions(actions, "drone")
        actions, flight = actions.astype(np.float64).clip(-1, 1), self.flight
        self.log.thrust[:], flight.aim[:] = actions[:, :3], actions[:, 3:] * MAX_AIM_RAD
        self.log.velocity[:] += self.settings.mobility * MAX_THRUST_MPS * actions[:, :3]
        self._advance(self._live_envs)
        distances = np.linalg.norm(flight.motion[:, 0] - (0, 0, HOLD_BELOW_M) - flight.position, axis=1)
        self._terms = {"catch": flight.is_caught.astype(float), "distance": -DISTANCE_COST * distances}
        outcome.rewards[:] = self._terms["catch"] + self._terms["distance"]
        outcome.terminated[:] = flight.is_caught | flight.is_at_rest
        outcome.truncated[:] = (self.log.frame >= LAST_FRAME) & ~outcome.terminated

    def named_state(self, index: int) -> dict[str, Any]:
        drone, thrown = self.flight.position[index], self.flight.motion[index, 0]
        state = {"distance_m": np.linalg.norm(thrown - drone), "position_m": drone, "object_position_m": thrown}
        return state | {"velocity_mps": self.log.velocity[index], "aim_rad": self.flight.aim[index]}

    def reward_terms(self, index: int) -> dict[str, float]:
        return {name: float(terms[index]) for name, terms in self._terms.items()}

    def _advance(self, indices: np.ndarray) -> None:
        log, flight = self.log, self.flight
        self.world.advance(indices, log.velocity, self._rngs)
        self.world.render_cameras(indices, self._new_frames)
        log.frame[indices] = np.minimum(log.frame[indices] + 1, LAST_FRAME)
        log.frames[indices, :-1], log.frames[indices, -1] = log.frames[indices, 1:], self._new_frames[indices]
        log.poses[indices, :-1], log.poses[indices, -1] = log.poses[indices, 1:], flight.camera_poses(indices)
        log.paths[indices, log.frame[indices]] = np.stack([flight.position[indices], flight.motion[indices, 0]], axis=1)

    def observe(self, indices: np.ndarray, out: dict[str, np.ndarray]) -> None:
        log, n = self.log, len(indices)
        out["frames"][indices] = log.frames[indices].reshape(n, *out["frames"].shape[1:])
        out["poses"][indices] = log.poses[indices].reshape(n, -1)
        out["state"][indices, :9] = np.hstack([self.flight.position, log.velocity, log.thrust])[indices]
        out["state"][indices, 9] = self.settings.mobility

    def labels(self) -> np.ndarray:
        """The truth for training a forecaster, (n, 3 + label_steps, 3). It is never observed.

        The first three rows are `Flight.motion`. The others are the object's positions in the steps to come, and are
        NaN where the drone would have no room to catch it.
        """
        future = self.world.foresee(self.settings.label_steps)
        path = np.where(future.is_open[..., None], future.path, np.nan)
        return np.concatenate([self.flight.motion, path], axis=1, dtype=np.float32)

    def final_info(self, index: int) -> dict[str, Any]:
        flight = self.flight
        drone, thrown = self.log.paths[index, : self.log.frame[index] + 1].transpose(1, 0, 2)
        measures = {
            "success": bool(flight.is_caught[index]),
            "closest": float(np.linalg.norm(thrown - (0, 0, HOLD_BELOW_M) - drone, axis=1).min()),
            "object": NAMES[flight.kind[index]],
            "difficulty": difficulty(flight.hits[index]),
            "room": f"{self.settings.rooms[0]}-{flight.room[index]}",
        }
        return {"is_success": measures["success"], "measures": measures}

    def expert_action(self) -> np.ndarray:
        return expert_actions(self.world, self.log.velocity, self.log.frame, self.settings)

    def render(self, index: int) -> np.ndarray:
        log = self.log
        paths, name = log.paths[index, : log.frame[index] + 1], NAMES[self.flight.kind[index]]
        return draw_picture(log.frames[index, -1], paths, log.poses[index, -1], self.world.furniture(index), name)

    def state_dict(self) -> dict[str, Any] | None:
        world, generators = self.world.state_dict(), self._rngs.states()
        return None if world is None else {"world": world, "log": copy_arrays(self.log), "generators": generators}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.world.load_state_dict(state["world"])
        restore_arrays(self.log, state["log"])
        self._rngs.restore(state["generators"])

    def close(self) -> None:
        self.world.close()


def open_task(settings: DroneSettings, n_envs: int) -> DroneTask:
    """Make the task in the simulator that `settings.world` names."""
    if settings.world == "embedded":
        from .embedded import EmbeddedWorld

        return DroneTask(settings, EmbeddedWorld(settings, n_envs))
    from .thor import ThorWorld

    return DroneTask(settings, ThorWorld(settings, n_envs))
