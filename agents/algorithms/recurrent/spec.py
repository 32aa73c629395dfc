"""`--algo recurrent_ppo`."""

from dataclasses import dataclass
from typing import Any

from ...spec import ON_POLICY, RunContext
from ..sb3.spec import ContribPPOSpec


@dataclass(frozen=True, kw_only=True)
class RecurrentPPOSpec(ContribPPOSpec):
    def check(self, run: RunContext) -> None:
        from ...common import ranks

        super().check(run)
        if run.model.search_share and ranks.n_ranks() > 1:
            raise ValueError("Each rank would search for a play of its own. Set algo.search_share=0.")

    def learn_keywords(self, run: RunContext) -> dict[str, Any]:
        return {"searches": False} if run.is_pretrained and run.model.search_share else {}


RECURRENT_PPO = RecurrentPPOSpec(
    model_class=f"{__package__}.algorithm:RecurrentPPO",
    capabilities=ON_POLICY | {"memory", "masks", "legal_action_lists", "data_parallel"},
    tunable_keys=("chunk_length",),
)
