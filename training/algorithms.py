"""Algorithms by name. Looking one up imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import InputError, nearest
from .plugins import import_class
from .settings.algo import BCSettings, GAILSettings, PolicySettings, PPOSettings, settings_from_constructor

_AGENTS = f"{__package__.rpartition('.')[0]}.agents"


@dataclass(frozen=True)
class Algorithm:
    name: str
    target: str  # module:Class
    settings: type[PolicySettings] | None = None  # None: read from the constructor
    always_imitates: bool = False

    def load(self) -> Any:
        from stable_baselines3.common.base_class import BaseAlgorithm

        return import_class(self.target, BaseAlgorithm)

    def settings_model(self) -> type[PolicySettings]:
        return self.settings or settings_from_constructor(self.load())

    def imitates(self, algo: Mapping[str, Any]) -> bool:
        """Whether it needs demonstrations, given its `algo.*` keys."""
        return self.always_imitates or algo.get("bc_weight", 0) > 0


ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("ppo_gail", f"{_AGENTS}.ppo.algorithm:PPO", GAILSettings, always_imitates=True),
        Algorithm("ppo", f"{_AGENTS}.ppo.algorithm:PPO", PPOSettings),
        Algorithm("bc", f"{_AGENTS}.bc:BC", BCSettings, always_imitates=True),
    )
}


def find_algorithm(name: str) -> Algorithm:
    if ":" in name:
        return Algorithm(name, name)
    spelled = name.strip().lower().replace("-", "_")
    if spelled not in ALGORITHMS:
        raise InputError(
            f"There is no algorithm {name!r}. {nearest(name, ALGORITHMS)}"
            f"Choose from {', '.join(ALGORITHMS)}, or name your own as module:Class."
        )
    return ALGORITHMS[spelled]
