"""`--env leo`, and Gymnasium's walkers."""

from dataclasses import dataclass

import gymnasium as gym

from ...envs.leo.settings import LeoSettings, RobotSettings
from ..common.errors import as_input_error
from ..common.plugins import require_extra
from .kinds import Keys, Own


@dataclass(frozen=True, kw_only=True)
class Robot(Own):
    """One that walks, in MuJoCo."""

    def simulator(self, keys: Keys) -> str:
        return "mujoco"

    def introduction(self, keys: Keys) -> str:
        return "MuJoCo"

    def make(self, keys: Keys) -> gym.Env:
        settings, mode = self.settings_and_mode(keys)
        require_extra("mujoco", "mujoco", f"--env {self.name}")
        from ...envs.leo.gymnasium_robots import StagedRobot
        from ...envs.leo.leo import LeoEnv

        with as_input_error(ValueError):
            return LeoEnv(settings, mode) if self.name == "leo" else StagedRobot(self.name, settings, mode)


ROBOTS = {
    name: Robot(name=name, settings=LeoSettings if name == "leo" else RobotSettings, test={"varied_starts": True})
    for name in ("leo", "hopper", "walker2d", "halfcheetah")
}
