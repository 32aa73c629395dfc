"""The Leo biped."""

import math
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium import spaces

from .episode import FALL_PENALTY, STEP_PENALTY, Episode, checked_action
from .harness import PITCH, Harness
from .model import JOINTS, MAX_VOLTAGE, MOTOR_CONSTANT, RESISTANCE_OHM, STEP_S, SUBSTEPS, build_model
from .settings import LeoSettings

KNEES, ANKLES = slice(2, 4), slice(4, 6)  # of the joints
BENT_RAD = -0.02
STANDING, STRIDING = (0, 0, BENT_RAD, BENT_RAD, 0, 0), (0, 0.82, 0, -1.27, 0, 0)
START_NOISE_RAD = math.radians(5)
MAX_PITCH_RAD, MAX_ANKLE_RAD, MAX_DROP_M = 1.0, 0.36 * math.pi, 0.15
EFFORT_COST = 2
WORK_HZ = 30  # not 1 / STEP_S, to keep the published scale of rewards
_LIMITS = np.repeat([math.pi, 10 * math.pi], 7).astype(np.float32)


class LeoEnv(gym.Env):
    """A planar biped of 1.86 kg and 0.5 m. A step is 0.03 s.

    Observation: float32 (14,): the torso's pitch, the six joint angles, then the rates of those seven; rad and rad/s.
    Action: (6,) in [-1, 1], for up to 10.77 V: left and right hip, left and right knee, left and right ankle.
    Reward: see `rewards_of`.
    Terminates on a fall: a pitch over 1 rad, an ankle over 0.36 pi, or the torso 0.15 m below its start.
    Truncates at the time limit.
    """

    metadata: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": 1 / STEP_S}  # noqa: RUF012 (Gymnasium's)

    def __init__(self, settings: LeoSettings, render_mode: str | None = None) -> None:
        self.settings, self.render_mode = settings, render_mode
        self.model = build_model(settings)
        self.data = mujoco.MjData(self.model)
        self._joints = np.array([self.model.joint(name).id for name in JOINTS])  # each has one coordinate
        self._observed = np.append(self.model.joint("pitch").id, self._joints)
        max_angles_rad = {PITCH: MAX_PITCH_RAD} | dict.fromkeys(self._joints[ANKLES].tolist(), MAX_ANKLE_RAD)
        harness = Harness(self.model, settings.harness, MAX_DROP_M, max_angles_rad)
        self.episode = Episode(settings, self.model, self.data, STEP_S, harness)
        self.measure_limits = self.episode.measure_limits
        self.observation_space = spaces.Box(-_LIMITS, _LIMITS)
        self.action_space = spaces.Box(-1, 1, (len(JOINTS),))

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        angles = np.array(STRIDING if self.settings.task == "walking" else STANDING, float)
        if self.settings.varied_starts:
            angles += self.np_random.uniform(-START_NOISE_RAD, START_NOISE_RAD, len(JOINTS))
            angles[KNEES] = np.minimum(angles[KNEES], BENT_RAD)
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[self._joints] = angles
        self.episode.start()
        return self._observation(), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict]:
        data, voltages = self.data, MAX_VOLTAGE * checked_action(action, self.action_space)
        rates = data.qvel[self._joints]
        data.ctrl[:] = voltages
        mujoco.mj_step(self.model, data, SUBSTEPS)
        currents = (voltages - MOTOR_CONSTANT * (rates + data.qvel[self._joints]) / 2) / RESISTANCE_OHM
        work = np.maximum(voltages * currents, 0).sum() / WORK_HZ
        angles = data.qpos[self._joints].tolist()
        fell = bool(
            abs(data.qpos[2]) > MAX_PITCH_RAD
            or max(map(abs, angles[ANKLES])) > MAX_ANKLE_RAD
            or data.qpos[1] < self.episode.start_height_m - MAX_DROP_M
        )
        effort = work + self.episode.charge_for_harness() / EFFORT_COST
        inputs = np.array([self.episode.advance(), effort, fell, max(angles[KNEES]) > 0])
        return self._observation(), float(self.rewards_of(inputs)), *self.episode.ending(fell, inputs)

    def rewards_of(self, inputs: np.ndarray) -> np.ndarray:
        """This stage's rewards for steps of any stage, from their `info["reward_inputs"]`: (4,) or (n, 4).

        The effort is the motors' work and the harness's charge, so a step that was held stays dear in a later stage.
        """
        travel_m, effort, fell, is_overextended = inputs.T
        balancing = -EFFORT_COST * effort - FALL_PENALTY * fell - 0.1 * is_overextended * (1 - fell)
        return balancing + 300 * travel_m - STEP_PENALTY if self.settings.task == "walking" else balancing

    def _observation(self) -> np.ndarray:
        values = np.concatenate([self.data.qpos[self._observed], self.data.qvel[self._observed]], dtype=np.float32)
        return values.clip(-_LIMITS, _LIMITS)

    def render(self) -> Any:
        return self.episode.render(height_m=0.62)

    def state_dict(self) -> dict[str, Any]:
        return self.episode.state_dict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.episode.load_state_dict(self, state)
