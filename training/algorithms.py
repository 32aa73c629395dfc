"""Algorithms by name. Looking one up imports nothing heavy."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .common.errors import InputError, nearest
from .common.plugins import import_class, require_extra
from .config.algo import BCSettings, PolicySettings, PPOSettings, settings_from_constructor
from .config.ba3c import BA3CSettings
from .config.dmc import DMCSettings
from .config.imitation import AIRLSettings, GAILSettings
from .config.mpc import ACTING_KEYS, MPCSettings

_AGENTS = f"{__package__.rpartition('.')[0]}.agents"


@dataclass(frozen=True)
class Algorithm:
    name: str
    target: str  # module:Class
    settings: type[PolicySettings] | None = None  # None: read from the constructor
    always_imitates: bool = False
    extra: str | None = None  # which it needs; also the name of that extra's package
    acting_keys: tuple[str, ...] = ()  # the `algo.*` keys that may change once it is trained

    def load(self) -> Any:
        from stable_baselines3.common.base_class import BaseAlgorithm

        if self.extra:
            require_extra(self.extra, self.extra, f"--algo {self.name}")
        return import_class(self.target, BaseAlgorithm)

    def settings_model(self) -> type[PolicySettings]:
        return self.settings or settings_from_constructor(self.load())

    def imitates(self, algo: Mapping[str, Any]) -> bool:
        """Whether it needs demonstrations, given its `algo.*` keys."""
        pretrains = (algo.get("gan") or {}).get("pretraining_epochs", 0) > 0
        return self.always_imitates or algo.get("bc_weight", 0) > 0 or pretrains


ALGORITHMS = {
    algorithm.name: algorithm
    for algorithm in (
        Algorithm("ppo_gail", f"{_AGENTS}.algorithms.ppo.algorithm:PPO", GAILSettings, always_imitates=True),
        Algorithm("ppo", f"{_AGENTS}.algorithms.ppo.algorithm:PPO", PPOSettings),
        Algorithm("bc", f"{_AGENTS}.algorithms.bc.algorithm:BC", BCSettings, always_imitates=True),
        Algorithm(
            "airl", f"{_AGENTS}.algorithms.ppo.algorithm:PPO", AIRLSettings, always_imitates=True, extra="imitation"
        ),
        *(Algorithm(name.lower(), f"stable_baselines3:{name}") for name in ("A2C", "DDPG", "DQN", "SAC", "TD3")),
        *(Algorithm(name.lower(), f"sb3_contrib:{name}") for name in ("CrossQ", "QRDQN", "TQC", "TRPO")),
        Algorithm("ddpg_curriculum", f"{_AGENTS}.algorithms.ddpg.algorithm:DDPG"),
        Algorithm("mpc", f"{_AGENTS}.algorithms.mpc.algorithm:MPC", MPCSettings, acting_keys=ACTING_KEYS),
        Algorithm("ba3c", f"{_AGENTS}.algorithms.ba3c.algorithm:BA3C", BA3CSettings),
        Algorithm("dmc", f"{_AGENTS}.algorithms.dmc.algorithm:DMC", DMCSettings),
        Algorithm("ars", f"{_AGENTS}.algorithms.ars.algorithm:ARS"),
        Algorithm("maskable_ppo", "sb3_contrib:MaskablePPO"),
        Algorithm("recurrent_ppo", f"{_AGENTS}.algorithms.recurrent.algorithm:RecurrentPPO"),
    )
}
_OTHER_NAMES = {"ppo_lstm": "recurrent_ppo", "ppo_mask": "maskable_ppo"}  # rl-zoo3's and sb3-contrib's


def find_algorithm(name: str) -> Algorithm:
    if ":" in name:
        return Algorithm(name, name)
    by_letters = {known.replace("_", ""): _OTHER_NAMES.get(known, known) for known in (*ALGORITHMS, *_OTHER_NAMES)}
    spelled = by_letters.get(name.strip().lower().replace("-", "").replace("_", ""))
    if spelled is None:
        raise InputError(
            f"There is no algorithm {name!r}. {nearest(name, ALGORITHMS)}"
            f"Choose from {', '.join(ALGORITHMS)}, or name your own as module:Class."
        )
    return ALGORITHMS[spelled]
