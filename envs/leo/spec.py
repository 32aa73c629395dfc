"""`--env leo`, and Gymnasium's walking robots, in MuJoCo."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from ..spec import Keys, TaskSpec
from .settings import LeoSettings, RobotSettings


@dataclass(frozen=True, kw_only=True)
class RobotSpec(TaskSpec):
    def make_env(self, settings: Any, render_mode: str | None) -> gym.Env:
        from .gymnasium_robots import StagedRobot
        from .leo import LeoEnv

        return LeoEnv(settings, render_mode) if self.name == "leo" else StagedRobot(self.name, settings, render_mode)

    def simulator(self, keys: Keys) -> str:
        return "mujoco"

    def describe_simulator(self, keys: Keys) -> str:
        return "MuJoCo"

    def required_extra(self, keys: Keys) -> tuple[str, str] | None:
        return "mujoco", "mujoco"


LEO = RobotSpec(
    settings_class=LeoSettings,
    test={"varied_starts": True},
    plots={"Distance, m": {"eval/distance": "validation"}},
    choice_keys=("task",),
)
GYMNASIUM_ROBOT = replace(LEO, settings_class=RobotSettings)  # its name in the registry says which
