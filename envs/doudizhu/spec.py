"""`--env doudizhu`."""

from dataclasses import dataclass

from ..common.batch import BatchSimulator
from ..spec import Keys, TaskSpec
from .settings import DouDizhuSettings

_AGAINST_THE_EXPERT = {"opponent": "expert", "open_hands": False}


@dataclass(frozen=True, kw_only=True)
class DouDizhuSpec(TaskSpec):
    def make_batch(self, settings: DouDizhuSettings, n_envs: int) -> BatchSimulator:
        from .task import DouDizhu

        return DouDizhu(settings, n_envs)

    def simulator(self, keys: Keys) -> str:
        return "embedded"

    def describe_simulator(self, keys: Keys) -> str:
        return "the embedded Dou Dizhu engine"

    def check_policy(self, algo: Keys) -> None:
        if not {".", ":"} & set(algo["policy"]):
            raise ValueError(
                f"SB3's policies would make illegal moves in {self.name}. Leave algo.policy as the recipe has it."
            )
        if (algo["normalize"] or {}).get("norm_obs"):
            raise ValueError(
                f"The observations of {self.name} are bits and moves' numbers. Set algo.normalize.norm_obs=false."
            )


DOUDIZHU = DouDizhuSpec(
    settings_class=DouDizhuSettings,
    validation=_AGAINST_THE_EXPERT,
    test=_AGAINST_THE_EXPERT,
    demonstration=_AGAINST_THE_EXPERT,
    space_keys=("bidding",),
    ranked_by=("points", "success"),  # only a game with bidding has points
    group_by=("side",),
    two_player={"opponent": "self"},
    single_player=_AGAINST_THE_EXPERT,
    legal_actions_key="legal_moves",
    requires=frozenset({"legal_action_lists"}),
    max_eval_envs=500,
    choice_keys=("opponent", "score", "side"),
)
