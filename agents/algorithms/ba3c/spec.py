"""`--algo ba3c`."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from ...common.settings import AlgorithmSettings, BatchSize, Distribution, Schedule, Share
from ...spec import ON_POLICY, AlgorithmSpec

Changes = Annotated[list[tuple[NonNegativeInt, NonNegativeFloat]], Field(max_length=100)]


class BA3CSettings(AlgorithmSettings):
    learning_rate: Schedule = Field(1e-3, description="The learning rate.")
    learning_rate_from: Changes = Field([], description="[step, value] pairs: the learning rate from each step on.")
    adam_eps: float = Field(1e-3, gt=0, description="Adam's epsilon.")
    n_steps: int = Field(5, gt=0, description="Steps of each environment in one rollout: the n of n-step returns.")
    batch_size: BatchSize = Field(128, description="Transitions in one gradient step.")
    gamma: Share = Field(0.99, description="The discount factor.")
    gae_lambda: Share = Field(1.0, description="GAE's lambda; 1 gives n-step returns.")
    ent_coef: NonNegativeFloat = Field(0.01, description="Weight of the entropy bonus.")
    ent_coef_from: Changes = Field([], description="[step, value] pairs: ent_coef from each step on.")
    vf_coef: NonNegativeFloat = Field(0.5, description="Weight of the squared error of the value.")
    max_weight: float = Field(10.0, gt=0, description="The importance weight is clipped at this.")
    grad_cap: float = Field(0.1, gt=0, description="Each tensor's gradient norm is clipped at this times its size.")
    distribution: Distribution = "auto"
    heads: int = Field(
        1, ge=1, le=16, description="Policies and values on one trunk. In each step a random one acts, and learns."
    )


BA3C = AlgorithmSpec(
    model_class=f"{__package__}.algorithm:BA3C",
    settings_class=BA3CSettings,
    capabilities=ON_POLICY | {"log_probs"},
    network_keys=("heads",),
    tunable_keys=("learning_rate_from", "ent_coef_from", "adam_eps", "max_weight", "grad_cap"),
    export_class="stable_baselines3:A2C",
    sb3_defaults={"distribution": "gaussian"},
)
