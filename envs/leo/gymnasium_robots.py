"""Gymnasium's Hopper, Walker2d and HalfCheetah, with Leo's curriculum stages and Roboschool's falls and rewards."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
import mujoco
import numpy as np

from .episode import FALL_PENALTY, STEP_PENALTY, Episode, checked_action
from .harness import PITCH, Harness
from .settings import RobotSettings

START_NOISE_RAD = 0.1
SPEED_SCALE = 0.1  # scales a joint's velocity in the electricity cost
AT_LIMIT = 0.99  # a joint beyond this fraction of its half range is at its limit
LEG_MASS_FACTOR, LOCKED_INERTIA = 100, 1e5  # make the legs nearly immovable in balancing_tf
JOINTS = slice(3, None)


class RobotType(NamedTuple):
    """`fallen` and `poor` are (height, tilt) limits at which the robot has fallen, or has poor posture."""

    gym_id: str
    frame_skip: int  # the nearest to Roboschool's step of 0.0165 s
    fallen: tuple[float, float]
    poor: tuple[float, float]
    fall_geoms: tuple[str, ...]  # touching the floor with a geom whose name contains one of these is a fall
    can_stiffen: bool


ROBOTS = {
    "hopper": RobotType("Hopper-v5", 8, (0.6, 1.5), (0.8, 1.0), ("thigh",), True),
    "walker2d": RobotType("Walker2d-v5", 8, (0.6, 1.5), (0.8, 1.0), ("thigh",), True),
    "halfcheetah": RobotType("HalfCheetah-v5", 2, (-math.inf, 1.0), (-math.inf, math.inf), ("thigh", "shin"), False),
}


@contextmanager
def _warnings_muted() -> Iterator[None]:
    """Stop MuJoCo from writing a log file to the working folder about HalfCheetah's outdated XML."""
    before = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(lambda message: None)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(before)


class StagedRobot(gym.Wrapper):
    """Keeps Gymnasium's observations and actions. Terminates on a fall, and truncates at the time limit."""

    saves_inner_state = True

    def __init__(self, name: str, settings: RobotSettings, render_mode: str | None = None) -> None:
        self.body, self.settings, self._render_mode = ROBOTS[name], settings, render_mode
        if settings.task == "balancing_tf" and not self.body.can_stiffen:
            raise ValueError(f"{name} has no task balancing_tf. Choose balancing or walking.")
        with _warnings_muted():
            inner: Any = gym.make(self.body.gym_id, frame_skip=self.body.frame_skip, reset_noise_scale=0.0).unwrapped
        super().__init__(inner)
        self.model, self.data = inner.model, inner.data
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / inner.dt}
        max_drop_m = self.model.body_pos[1, 2] - self.body.fallen[0]
        harness = Harness(self.model, settings.harness, max_drop_m, {PITCH: self.body.fallen[1]})
        self.episode = Episode(settings, self.model, self.data, inner.dt, harness)
        self.measure_limits = self.episode.measure_limits
        names = [self.model.geom(geom).name for geom in range(self.model.ngeom)]
        self._is_fall_geom = np.array([any(part in name for part in self.body.fall_geoms) for name in names])
        self._is_free = np.ones(self.model.nq, bool)[JOINTS]
        if settings.task == "balancing_tf":
            self._stiffen()

    def _stiffen(self) -> None:
        model = self.model
        self._is_free = np.array(["thigh" in model.joint(joint).name for joint in range(model.njnt)])[JOINTS]
        model.dof_armature[JOINTS][~self._is_free] = LOCKED_INERTIA
        model.body_mass[2:] *= LEG_MASS_FACTOR
        model.body_inertia[2:] *= LEG_MASS_FACTOR
        mujoco.mj_setConst(model, self.data)

    @property
    def render_mode(self) -> str | None:  # type: ignore[override]
        return self._render_mode

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        self.env.reset(seed=seed)
        if self.settings.varied_starts:
            noise = self.np_random.uniform(-START_NOISE_RAD, START_NOISE_RAD, len(self._is_free)) * self._is_free
            self.data.qpos[JOINTS] = np.clip(self.data.qpos[JOINTS] + noise, *self.model.jnt_range[JOINTS].T)
        self.episode.start()
        return np.concatenate([self.data.qpos[1:], self.data.qvel]), {}  # Gymnasium's observation omits x

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        action, data = checked_action(action, self.action_space), self.data
        observation = self.env.step(action)[0]
        speed = self.episode.advance() / self.episode.step_s
        height, tilt = data.xpos[1, 2], abs(data.qpos[2])
        pairs = np.sort(data.contact.geom, axis=1)
        touching, on_floor = np.unique(pairs[pairs[:, 0] > 0]), pairs[pairs[:, 0] == 0, 1]
        fell = bool(height <= self.body.fallen[0] or tilt >= self.body.fallen[1] or self._is_fall_geom[on_floor].any())
        is_poor = height <= self.body.poor[0] or tilt >= self.body.poor[1]
        low, high = self.model.jnt_range[JOINTS].T
        is_at_limit = np.abs(2 * (data.qpos[JOINTS] - low) / (high - low) - 1) > AT_LIMIT
        electricity, stall = np.abs(action * SPEED_SCALE * data.qvel[JOINTS]).mean(), np.square(action).mean()
        n_at_limit = (is_at_limit & self._is_free).sum()
        contact_cost = len(touching) + self.episode.charge_for_harness()
        inputs = np.array([speed, fell, is_poor, electricity, stall, n_at_limit, contact_cost])
        return observation, float(self.rewards_of(inputs)), *self.episode.ending(fell, inputs)

    def rewards_of(self, inputs: np.ndarray) -> np.ndarray:
        """This stage's rewards for steps of any stage, from their `info["reward_inputs"]`: (7,) or (n, 7)."""
        speed, fell, is_poor, electricity, stall, n_at_limit, contact_cost = inputs.T
        posture = -FALL_PENALTY * fell - 5 * is_poor * (1 - fell)
        balancing = posture - 2 * electricity - 0.1 * stall - 0.2 * n_at_limit - contact_cost
        return balancing + 3 * speed - STEP_PENALTY if self.settings.task == "walking" else balancing

    def render(self) -> Any:
        return self.episode.render(height_m=2.0)

    def state_dict(self) -> dict[str, Any]:
        return self.episode.state_dict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episode.load_state_dict(self, state)
