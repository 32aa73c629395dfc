"""`algo.gail=true`."""

from typing import TYPE_CHECKING, Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveInt

from ...common.settings import BatchSize, Section, lower_case
from ...spec import RunContext
from ..learned_reward.method import LearnedRewardMethod, LearnedRewardSettings

if TYPE_CHECKING:
    from .callback import GAIL


class DiscriminatorShape(Section):
    convolutions: list[Annotated[list[PositiveInt], Field(min_length=3, max_length=3)]] = Field(
        [[16, 6, 6]], description="The layers for images, each [channels, kernel size, stride]."
    )
    vector_widths: list[PositiveInt] = Field([64], description="The layers for vectors and the action.")
    fusion_widths: list[PositiveInt] = Field([64], description="The layers after images and vectors are joined.")
    head_widths: list[PositiveInt] = Field([], description="The layers before the score.")
    observations: list[str] | None = Field(None, description="The parts of the observation that it sees; null is all.")


class GAILSettings(LearnedRewardSettings):
    gail_loss: Annotated[Literal["wasserstein", "logistic"], BeforeValidator(lower_case)] = Field(
        "wasserstein", description="The discriminator's loss."
    )
    gail_penalty: NonNegativeFloat = Field(10.0, description="Weight of the discriminator's gradient penalty.")
    gail_learning_rate: float = Field(2.5e-4, gt=0, description="The discriminator's step size.")
    gail_batch_size: BatchSize = Field(256, description="Expert steps, and as many of the policy's, in a minibatch.")
    gail_epochs: float = Field(2.0, gt=0, description="The discriminator's passes for each rollout; may be a fraction.")
    gail_network: DiscriminatorShape = Field(DiscriminatorShape(), description="The discriminator's layers and inputs.")
    constant_reward: bool = Field(False, description="A control: pay 1 a step in place of the discriminator's reward.")


class GAILMethod(LearnedRewardMethod):
    """Learn from a discriminator's reward for acting like the demonstrations."""

    name = "gail"
    settings_class = GAILSettings
    plots = {"Discriminator's score": {"gail/policy_score": "policy", "gail/expert_score": "expert"}}

    def check(self, run: RunContext) -> None:
        import torch as th

        from .discriminator import Discriminator

        try:
            with th.random.fork_rng(devices=[]):  # a trial network must not move training's RNG
                Discriminator(run.model.observation_space, run.model.action_space, **dict(self.settings.gail_network))
        except ValueError as error:
            raise ValueError(f"algo.gail_network does not suit these observations: {error}") from error

    def make_callback(self, run: RunContext) -> "GAIL":
        from .callback import GAIL

        assert run.demonstrations is not None
        return GAIL(run.model, run.demonstrations, **self.callback_keywords())
