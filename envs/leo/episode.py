"""The episode logic that all the robots share: termination, measures, rendering and saved state."""

import math
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from .harness import Harness
from .settings import RobotSettings
from .shapes import clearance_m, side_view

FALL_PENALTY = 75.0
STEP_PENALTY = 1.5  # in walking, so that standing still does not pay
_NUMBERS = ("steps", "held_steps", "start_height_m", "start_m", "centre_m")
_STATE = mujoco.mjtState.mjSTATE_INTEGRATION


class Episode:
    """Tracks one robot's episode. The first three entries of its `qpos` must be x, z and pitch."""

    def __init__(
        self, settings: RobotSettings, model: mujoco.MjModel, data: mujoco.MjData, step_s: float, harness: Harness
    ) -> None:
        self.settings, self.model, self.data, self.step_s, self.harness = settings, model, data, step_s, harness
        self.max_steps = math.ceil(round(settings.time_limit / step_s, 6))
        self.measure_limits = {"length": self.max_steps, "duration": self.max_steps * step_s}
        self.steps, self.held_steps, self.start_height_m = 0, 0, 0.0
        self.start_m = self.centre_m = 0.0  # x of the whole body's centre of mass

    def start(self) -> None:
        """Start an episode: put the robot on the floor in its current pose."""
        self._update_centre()
        self.data.qpos[1] -= clearance_m(self.model, self.data)
        self.steps, self.held_steps, self.start_height_m = 0, 0, float(self.data.qpos[1])
        self.harness.hang(self.start_height_m)
        self.start_m = self.centre_m = self._update_centre()

    def advance(self) -> float:
        """Count a step, and return how far the centre of mass moved forwards, in metres."""
        before, self.centre_m = self.centre_m, self._update_centre()
        self.steps += 1
        return self.centre_m - before

    def charge_for_harness(self) -> float:
        """Return what the harness costs in the step just taken, and count that step if the robot was held."""
        n_taut = self.harness.n_taut(self.data)
        self.held_steps += n_taut > 0
        return self.settings.harness_cost * n_taut

    def _update_centre(self) -> float:
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)
        return float(self.data.subtree_com[0, 0])

    def ending(self, fell: bool, reward_inputs: np.ndarray) -> tuple[bool, bool, dict[str, Any]]:
        """Return `terminated`, `truncated` and `info` for the step just taken."""
        truncated, info = not fell and self.steps >= self.max_steps, dict[str, Any](reward_inputs=reward_inputs)
        if fell or truncated:
            distance = self.centre_m - self.start_m
            success = truncated and (self.settings.task != "walking" or distance >= self.settings.goal_distance)
            measures = {"success": success, "fell": fell, "duration": self.steps * self.step_s, "distance": distance}
            if self.settings.harness:
                measures["held"] = self.held_steps / self.steps
            info |= {"is_success": success, "measures": measures}
        return fell, truncated, info

    def render(self, height_m: float) -> np.ndarray:
        caption = (
            f"{self.settings.task}{' in a harness' if self.settings.harness else ''}, {self.steps * self.step_s:.1f} s"
        )
        return side_view(self.model, self.data, height_m, caption)

    def state_dict(self, env: gym.Env) -> dict[str, Any]:
        physics = np.empty(mujoco.mj_stateSize(self.model, _STATE))
        mujoco.mj_getState(self.model, self.data, physics, _STATE)
        numbers = {name: getattr(self, name) for name in _NUMBERS}
        return {"physics": physics, "numbers": numbers, "generator": env.np_random.bit_generator.state}

    def load_state_dict(self, env: gym.Env, state: dict[str, Any]) -> None:
        mujoco.mj_setState(self.model, self.data, state["physics"], _STATE)
        vars(self).update(state["numbers"])
        self.harness.hang(self.start_height_m)
        env.np_random.bit_generator.state = state["generator"]
        self._update_centre()


def checked_action(action: Any, space: gym.Space) -> np.ndarray:
    action = np.asarray(action, float)
    if action.shape != space.shape or np.isnan(action).any():
        raise ValueError(f"The action is {action}. Give one from {space}.")
    return action.clip(-1, 1)
