"""The `algo.gail_*` keys."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from ...common.settings import BatchSize, Section, lower_case
from ..learned_reward.method import EVERY, EXPERT_SHARE, ExpertShare, LearnedRewardSettings

# The defaults of the fields below are hGAIL's, for millions of steps. These learn in thousands.
SMALL_TASK_KEYS: dict[str, Any] = {"gail_loss": "logistic", "gail_penalty": 0.1, "gail_learning_rate": 3e-3}
# A deterministic policy explores little, and needs a reward that still has a slope far from the demonstrations.
SMOOTH_KEYS = {"gail_penalty": 3.0, "gail_learning_rate": 1e-3, "gail_every": 32, "gail_expert_share": 0.1}


class DiscriminatorShape(Section):
    convolutions: list[Annotated[list[PositiveInt], Field(min_length=3, max_length=3)]] = Field(
        default=[[16, 6, 6]], description="The layers for images, each [channels, kernel size, stride]."
    )
    vector_widths: list[PositiveInt] = Field(default=[64], description="The layers for vectors and the action.")
    fusion_widths: list[PositiveInt] = Field(
        default=[64], description="The layers after images and vectors are joined."
    )
    head_widths: list[PositiveInt] = Field(default=[], description="The layers before the score.")
    observations: list[str] | None = Field(
        default=None, description="The parts of the observation that it sees; null is all."
    )


class GAILSettings(LearnedRewardSettings):
    gail_loss: Annotated[Literal["wasserstein", "logistic"], BeforeValidator(lower_case)] = Field(
        default="wasserstein", description="The discriminator's loss."
    )
    gail_penalty: NonNegativeFloat = Field(default=10.0, description="Weight of the discriminator's gradient penalty.")
    gail_learning_rate: float = Field(default=2.5e-4, gt=0, description="The discriminator's step size.")
    gail_batch_size: BatchSize = Field(
        default=256, description="Expert steps, and as many of the policy's, in a minibatch."
    )
    gail_epochs: float = Field(
        default=2.0, gt=0, description="On policy, the discriminator's passes over each rollout, or a fraction."
    )
    gail_every: PositiveInt = Field(
        default=EVERY, description="Off policy, environment steps for each discriminator update."
    )
    gail_expert_share: ExpertShare = EXPERT_SHARE
    gail_network: DiscriminatorShape = Field(
        default=DiscriminatorShape(), description="The discriminator's layers and inputs."
    )
    constant_reward: bool = Field(
        default=False, description="A control: pay 1 a step in place of the discriminator's reward."
    )
