"""`--env doudizhu`."""

from dataclasses import dataclass

from ...envs.common.batch import BatchSimulator
from ...envs.doudizhu.settings import DouDizhuSettings
from .kinds import Keys, Simulated

_AGAINST_THE_EXPERT = {"opponent": "expert", "open_hands": False}


@dataclass(frozen=True, kw_only=True)
class Cards(Simulated):
    """Dou Dizhu."""

    def introduction(self, keys: Keys) -> str:
        return "the embedded Dou Dizhu engine"

    def most_at_once(self, keys: Keys) -> int:
        return 500

    def refusal(self, algorithm: str, algo: Keys) -> str:
        if algorithm not in ("dmc", "recurrent_ppo"):
            return f"{algorithm} would make illegal moves in {self.name}. Choose dmc or recurrent_ppo."
        if not {".", ":"} & set(algo["policy"]):
            return f"SB3's policies would make illegal moves in {self.name}. Leave algo.policy as the recipe has it."
        if (algo["normalize"] or {}).get("norm_obs"):
            return f"The observations of {self.name} are bits and moves' numbers. Set algo.normalize.norm_obs=false."
        return ""


def _build(settings: DouDizhuSettings, n_envs: int) -> BatchSimulator:
    from ...envs.doudizhu.task import DouDizhu

    return DouDizhu(settings, n_envs)


DOUDIZHU = Cards(
    name="doudizhu",
    settings=DouDizhuSettings,
    build=_build,
    validation=_AGAINST_THE_EXPERT,
    test=_AGAINST_THE_EXPERT,
    demonstration=_AGAINST_THE_EXPERT,
    for_two={"opponent": "self"},
    for_one=_AGAINST_THE_EXPERT,
    groups=("side",),
    legal_key="legal_moves",
)
