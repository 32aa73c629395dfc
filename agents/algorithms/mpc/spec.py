"""`--algo mpc`."""

import logging
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from ...common.settings import AlgorithmSettings, BatchSize, PPOBatchSize, Schedule, Share, lower_case
from ...spec import AlgorithmSpec, RunContext

log = logging.getLogger(__name__)


def _snake_case(value: Any) -> Any:
    return lower_case(value).replace("-", "_") if isinstance(value, str) else value


class MPCSettings(AlgorithmSettings):
    problem_class: str | None = Field(None, description="The dynamics and cost: a ControlProblem, as module:Class.")
    horizon: int = Field(10, gt=0, le=1000, description="Steps in each candidate action sequence.")
    n_candidates: int = Field(1000, gt=0, le=10**7, description="Action sequences that one decision rolls out.")
    sampler: Annotated[Literal["uniform", "learned", "cross_entropy"], BeforeValidator(_snake_case)] = Field(
        "cross_entropy", description="How candidates are drawn: uniformly, by a trained policy, or by the CEM."
    )
    forecast: Annotated[Literal["motion", "position", "kalman"], BeforeValidator(_snake_case)] = Field(
        "motion",
        description="motion extrapolates the target. position holds it still, and kalman does so after filtering.",
    )
    rounds: int = Field(4, gt=0, le=1000, description="Rounds among which cross_entropy divides the candidates.")
    elite_share: float = Field(
        0.1, gt=0, le=1, description="The best fraction of a round, to which cross_entropy fits the next."
    )
    search_deviation: float = Field(
        0.0, ge=0, le=10, description="The least deviation of learned candidates, in [-1, 1] units, outside training."
    )

    forecaster_steps: int = Field(0, ge=0, description="The first steps of the run, in which the forecaster learns.")
    forecaster_learning_rate: float = Field(1e-3, gt=0, description="The forecaster's learning rate, which falls to 0.")
    forecaster_batch_size: BatchSize = Field(128, description="Transitions in one gradient step of the forecaster.")
    forecaster_epochs: int = Field(1, gt=0, description="The forecaster's passes over each rollout.")
    forecaster_optimizer: Annotated[Literal["adam", "sgd"], BeforeValidator(_snake_case)] = Field(
        "adam", description="The forecaster's optimiser."
    )
    forecaster_action_scale: float = Field(
        1.0,
        gt=0,
        le=1,
        description="While the forecaster learns, half of the environments scale the actions by factors down to this.",
    )

    imitation_steps: int = Field(
        0, ge=0, description="Steps after forecaster_steps in which the sampler imitates the planner's choices."
    )
    learning_rate: Schedule = Field(3e-4, description="The learning rate of the learned sampler, which PPO trains.")
    n_steps: int = Field(128, gt=1, description="Steps of each environment in one rollout.")
    batch_size: PPOBatchSize = Field(128, description="Transitions in one gradient step of the sampler.")
    n_epochs: int = Field(10, gt=0, description="The sampler's passes over each rollout.")
    gamma: Share = Field(0.99, description="The discount factor.")
    gae_lambda: Share = Field(0.95, description="GAE's lambda: lower gives less variance and more bias.")
    clip_range: Schedule = Field(0.2, description="How far PPO's probability ratio may move from 1.")
    normalize_advantage: bool = Field(True, description="Standardise the advantages.")
    ent_coef: NonNegativeFloat = Field(0.0, description="Weight of the sampler's entropy.")
    vf_coef: NonNegativeFloat = Field(0.5, description="Weight of the value loss.")
    max_grad_norm: float = Field(0.5, gt=0, description="Gradients are clipped to this norm.")

    @model_validator(mode="after")
    def _can_plan(self) -> "MPCSettings":
        if self.problem_class is None:
            raise ValueError(
                "a planner needs dynamics and a cost. Derive a class from manege.ControlProblem, and name it: "
                "--set algo.problem_class=my_module:MyProblem"
            )
        if self.frame_stack > 1 or (self.normalize is not None and self.normalize.norm_obs):
            raise ValueError("dynamics take raw observations. Set algo.frame_stack=1 and algo.normalize.norm_obs=false")
        return self


@dataclass(frozen=True, kw_only=True)
class MPCSpec(AlgorithmSpec):
    def check(self, run: RunContext) -> None:
        model = run.model
        model.check_can_learn()
        has_weights = any(weights.requires_grad for weights in model.policy.forecaster.parameters())
        if has_weights and not (model.forecaster_steps or run.is_pretrained):
            raise ValueError("The forecaster would never be trained. Raise algo.forecaster_steps, or use --init-from.")
        if model.policy.sampler == "learned" and run.total_steps <= model.forecaster_steps:
            log.warning(
                f"The run ends within algo.forecaster_steps ({model.forecaster_steps:,}), so its sampler stays "
                "untrained. Lower that, or resume with more --steps."
            )

    def check_acting(self, trained: MPCSettings, changed: MPCSettings) -> None:
        if changed.sampler == "learned" and trained.sampler != "learned":
            raise ValueError("This run trained no sampler. Choose another one, or train with algo.sampler=learned.")


MPC = MPCSpec(
    model_class=f"{__package__}.algorithm:MPC",
    settings_class=MPCSettings,
    capabilities={
        "step_callbacks"
    },  # its rollout buffer holds the sampler's inputs and candidates, not the task's steps
    plots={
        "Forecaster's error of position, m": {"forecaster/position_error": "training"},
        "Forecaster's error of velocity, m a step": {"forecaster/velocity_error": "training"},
    },
    acting_keys=("horizon", "n_candidates", "sampler", "forecast", "rounds", "elite_share", "search_deviation"),
    tunable_keys=(
        "imitation_steps",
        *(f"forecaster_{key}" for key in ("steps", "learning_rate", "batch_size", "epochs", "action_scale")),
    ),
    network_keys=("problem_class",),
    has_features_extractor=False,
)
