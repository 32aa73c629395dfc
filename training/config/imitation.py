"""The `algo.*` keys of `ppo_gail` and `airl`."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from ...envs.common.words import word
from .algo import BatchSize, PPOSettings, Share
from .checking import Section

TaskRewardWeight = Annotated[Share, Field(description="The share of the environment's own reward.")]


class DiscriminatorShape(Section):
    convolutions: list[Annotated[list[PositiveInt], Field(min_length=3, max_length=3)]] = [[16, 6, 6]]  # noqa: RUF012
    vector_widths: list[PositiveInt] = [64]  # noqa: RUF012
    fusion_widths: list[PositiveInt] = [64]  # noqa: RUF012
    head_widths: list[PositiveInt] = []  # noqa: RUF012
    observations: list[str] | None = None


class GAILSettings(PPOSettings):
    gail_loss: Annotated[Literal["wasserstein", "logistic"], BeforeValidator(word)] = Field(
        "wasserstein", description="The discriminator's loss."
    )
    gail_penalty: NonNegativeFloat = Field(10.0, description="Weight of its gradient penalty.")
    gail_learning_rate: float = Field(2.5e-4, gt=0, description="Its step size.")
    gail_batch_size: BatchSize = Field(256, description="Steps of each side in one of its gradient steps.")
    gail_epochs: float = Field(2.0, gt=0, description="Its passes for each rollout; may be a fraction.")
    gail_network: DiscriminatorShape = Field(
        DiscriminatorShape(), description="Its layers, and the observations that it sees."
    )
    task_reward_weight: TaskRewardWeight = 0.0
    constant_reward: bool = Field(False, description="A control: pay 1 a step in place of the discriminator's reward.")


class AIRLSettings(PPOSettings):
    airl_learning_rate: float = Field(1e-3, gt=0, description="The reward network's step size.")
    airl_batch_size: BatchSize = Field(256, description="Steps of each side in one of its gradient steps.")
    airl_updates: int = Field(8, gt=0, description="Its gradient steps for each rollout.")
    task_reward_weight: TaskRewardWeight = 0.0
