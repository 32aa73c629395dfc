"""`--env drone`: catching a thrown object, in the world that `env.world` names."""

from dataclasses import dataclass

from ..common.batch import BatchSimulator
from ..spec import Keys, TaskSpec
from .settings import DroneSettings


@dataclass(frozen=True, kw_only=True)
class DroneSpec(TaskSpec):
    def make_batch(self, settings: DroneSettings, n_envs: int) -> BatchSimulator:
        from .task import open_task

        return open_task(settings, n_envs)

    def simulator(self, keys: Keys) -> str:
        return keys.get("world", "embedded")

    def describe_simulator(self, keys: Keys) -> str:
        return "AI2-THOR" if self.simulator(keys) == "thor" else "the embedded drone world, not AI2-THOR"

    def required_extra(self, keys: Keys) -> tuple[str, str] | None:
        return ("ai2thor", "thor") if self.simulator(keys) == "thor" else None

    def eval_batch_size(self, keys: Keys) -> int:
        return 1 if self.simulator(keys) == "thor" else self.max_eval_envs

    def replays_exactly(self, keys: Keys) -> bool:
        return self.simulator(keys) != "thor"

    def idle_keys(self, keys: Keys) -> tuple[str, ...]:
        return ("label_steps",)  # only training reads labels

    def uses_test_split(self, keys: Keys) -> bool:
        return keys.get("room", "").startswith("test")


DRONE = DroneSpec(
    settings_class=DroneSettings,
    validation={"room": "validation"},
    test={"room": "test"},
    machine_keys=("thor_options",),
    observation_keys=("image_size",),
    expert_keys=("expert_horizon",),
    group_by=("difficulty", "object"),
    title_keys=("objects",),
    max_eval_envs=100,
    choice_keys=("difficulty", "objects", "room", "world"),
)
