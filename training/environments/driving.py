"""`--env carla`."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...envs.common.batch import BatchSimulator, SimulatorGone
from ...envs.driving.settings import DrivingSettings
from ..common.plugins import require_extra
from ..config.checking import check
from .kinds import Keys, Simulated

_UNDISTURBED_ROUTE = {"endless": False, "steer_noise": 0.0, "pedal_noise": 0.0, "pedal_lapses": 0.0}


@dataclass(frozen=True, kw_only=True)
class Driving(Simulated):
    """In the embedded world, or on the CARLA servers that `env.server` names."""

    def simulator(self, keys: Keys) -> str:
        return "carla" if self.servers(keys) else super().simulator(keys)

    def introduction(self, keys: Keys) -> str:
        servers = self.servers(keys)
        return f"CARLA, at {', '.join(servers)}" if servers else "the embedded driving world, not a CARLA server"

    def servers(self, keys: Keys) -> list[str]:
        return check(DrivingSettings, {"server": keys.get("server")}, "env").server

    def on_servers(self, keys: Keys, which: slice) -> dict[str, Any]:
        return {**keys, "server": self.servers(keys)[which]}

    def implied_by(self, changes: Keys) -> Keys:
        """A route file brings its own rules, and under a leaderboard's rules the lights count."""
        if changes.get("routes"):
            return {"rules": "auto", "signals": True}
        rules = check(DrivingSettings, {"rules": changes.get("rules", "auto")}, "env").rules
        return {} if rules in ("auto", "training") else {"signals": True}

    def longest_silence_s(self, keys: Keys) -> float:
        """Of a worker whose server comes back and loads each of its maps."""
        settings = check(DrivingSettings, keys, "env")
        return settings.server_timeout + settings.server_patience * (2 + len(np.atleast_1d(settings.town)))

    def revive(self, keys: Keys) -> None:
        """Restart a lost server, or wait for it."""
        from ...envs.driving.server.connection import revive

        try:
            revive(check(DrivingSettings, keys, "env"))
        except (ValueError, OSError) as error:
            raise SimulatorGone(str(error)) from None


def _build(settings: DrivingSettings, n_envs: int) -> BatchSimulator:
    from ...envs.driving.task import open_task

    if settings.server:
        require_extra("carla", "carla", f"The server at {settings.server[0]}")
    return open_task(settings, n_envs)


CARLA = Driving(
    name="carla",
    settings=DrivingSettings,
    build=_build,
    validation=_UNDISTURBED_ROUTE | {"town": "validation", "routes": None, "server": []},
    test=_UNDISTURBED_ROUTE | {"town": "test", "routes": None},
    demonstration={"endless": False, "steer_noise": 0.4, "pedal_noise": 0.4},
    observation_keys=(
        "observations",
        "camera_width",
        "camera_height",
        "birdview_size",
        "birdview_channels",
        "blank_birdview",
        "blank_pedals",
        "acc_as_action",
    ),
    expert_keys=("expert_speed",),
    file_keys=("town", "routes"),
    not_inherited={"server": [], "server_restart": []},
)
