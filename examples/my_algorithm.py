"""Your own algorithm, with typed settings, capabilities and a state that is saved. From this folder:

    manege-train --algo my_algorithm:SHRINK_PPO --env CartPole-v1 -n 20000 --set algo.shrink=0.9

Prints: Mean return ...
"""

from typing import Any

import torch as th
from pydantic import BaseModel, Field
from stable_baselines3 import PPO

import manege


class ShrinkPPOSettings(BaseModel):  # the algo.* keys, which the class gets as keywords
    learning_rate: float = Field(1e-3, gt=0, description="Adam's step size.")
    n_steps: int = Field(512, gt=1, description="Steps of each environment in one rollout.")
    shrink: float = Field(0.95, gt=0, le=1, description="The factor by which the weights shrink.")
    shrink_every: int = Field(3, gt=0, description="Updates between two shrinks.")


class ShrinkPPO(PPO):
    """PPO that shrinks and perturbs its weights now and then, to keep them plastic (Ash and Adams 2020)."""

    def __init__(self, *args: Any, shrink: float = 0.95, shrink_every: int = 3, **kwargs: Any) -> None:
        self.shrink, self.shrink_every, self.updates = shrink, shrink_every, 0
        super().__init__(*args, **kwargs)

    def train(self) -> None:
        super().train()
        self.updates += 1
        if self.updates % self.shrink_every == 0:
            with th.no_grad():
                for weights in self.policy.parameters():
                    weights.mul_(self.shrink).add_(th.randn_like(weights), alpha=1e-3)

    def state_dict(self) -> dict[str, Any]:  # what it adds to SB3's own state, so that resuming is exact
        return {"updates": self.updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.updates = state["updates"]


SHRINK_PPO = manege.AlgorithmSpec(
    model_class=ShrinkPPO,
    settings_class=ShrinkPPOSettings,
    capabilities={"rollout_buffer", "step_callbacks", "log_probs", "export"},  # so algo.gail=true works, for one
    export_class="stable_baselines3:PPO",
)

if __name__ == "__main__":
    run = manege.run_training("my_algorithm:SHRINK_PPO", "CartPole-v1", changes={"run.steps": 2048})
    print(f"Mean return {manege.run_evaluation(run, episodes=10)['summary']['return']['mean']:.0f}; at random, 22")
