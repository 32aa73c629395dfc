"""`--env drone`."""

from dataclasses import dataclass

from ...envs.common.batch import BatchSimulator
from ...envs.drone.settings import DroneSettings
from ..common.plugins import require_extra
from .kinds import Keys, Simulated


@dataclass(frozen=True, kw_only=True)
class Catching(Simulated):
    """The drone, in the world that `env.world` names."""

    def simulator(self, keys: Keys) -> str:
        return keys.get("world", "embedded")

    def introduction(self, keys: Keys) -> str:
        return "AI2-THOR" if self.simulator(keys) == "thor" else "the embedded drone world, not AI2-THOR"

    def most_at_once(self, keys: Keys) -> int:
        return 1 if self.simulator(keys) == "thor" else super().most_at_once(keys)

    def uses_test(self, keys: Keys) -> bool:
        return keys.get("room", "").startswith("test")


def _build(settings: DroneSettings, n_envs: int) -> BatchSimulator:
    from ...envs.drone.task import open_task

    if settings.world == "thor":
        require_extra("ai2thor", "thor", "env.world=thor")
    return open_task(settings, n_envs)


DRONE = Catching(
    name="drone",
    settings=DroneSettings,
    build=_build,
    validation={"room": "validation"},
    test={"room": "test"},
    observation_keys=("image_size",),
    expert_keys=("expert_horizon",),
    groups=("difficulty", "object"),
)
