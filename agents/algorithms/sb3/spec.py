"""The specs of SB3's and sb3-contrib's own algorithms."""

import logging
from dataclasses import dataclass
from typing import Any

from ...spec import OFF_POLICY, ON_POLICY, AlgorithmSpec, RunContext

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ContribPPOSpec(AlgorithmSpec):
    """A variant of PPO that keeps sb3-contrib's update, whose early stop looks at one process's data alone."""

    def check(self, run: RunContext) -> None:
        from ...common import ranks

        if run.model.target_kl and ranks.n_ranks() > 1:
            raise ValueError(f"The ranks of {self.name} would disagree on when to stop. Set algo.target_kl=null.")


@dataclass(frozen=True, kw_only=True)
class MaskablePPOSpec(ContribPPOSpec):
    def check(self, run: RunContext) -> None:
        super().check(run)
        if not run.has_masks():
            log.warning(f"{run.task_name} gives no action mask, so every action is always allowed.")

    def learn_keywords(self, run: RunContext) -> dict[str, Any]:
        return {"use_masking": run.has_masks()}


A2C = AlgorithmSpec(model_class="stable_baselines3:A2C", capabilities=ON_POLICY | {"log_probs"})
DDPG = AlgorithmSpec(model_class="stable_baselines3:DDPG", capabilities=OFF_POLICY)
DQN = AlgorithmSpec(model_class="stable_baselines3:DQN", capabilities=OFF_POLICY)
SAC = AlgorithmSpec(model_class="stable_baselines3:SAC", capabilities=OFF_POLICY | {"log_probs"})
TD3 = AlgorithmSpec(model_class="stable_baselines3:TD3", capabilities=OFF_POLICY)
CROSSQ = AlgorithmSpec(model_class="sb3_contrib:CrossQ", capabilities=OFF_POLICY | {"log_probs"})
QRDQN = AlgorithmSpec(model_class="sb3_contrib:QRDQN", capabilities=OFF_POLICY)
TQC = AlgorithmSpec(model_class="sb3_contrib:TQC", capabilities=OFF_POLICY | {"log_probs"})
TRPO = AlgorithmSpec(model_class="sb3_contrib:TRPO", capabilities=ON_POLICY | {"log_probs"})
MASKABLE_PPO = MaskablePPOSpec(
    model_class="sb3_contrib:MaskablePPO", capabilities=ON_POLICY | {"masks", "data_parallel"}
)
