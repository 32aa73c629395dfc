"""The `algo.*` keys of a planner."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, model_validator

from ...envs.common.words import snake_word
from .algo import AlgorithmSettings, BatchSize, PPOBatchSize, Schedule, Share

ACTING_KEYS = ("horizon", "n_candidates", "sampler", "forecast", "rounds", "elite_share")


class MPCSettings(AlgorithmSettings):
    problem_class: str | None = Field(None, description="Its dynamics and cost: a ControlProblem, as module:Class.")
    horizon: int = Field(10, gt=0, le=1000, description="Steps that a candidate looks ahead.")
    n_candidates: int = Field(1000, gt=0, le=10**7, description="Action sequences that one decision rolls out.")
    sampler: Annotated[Literal["uniform", "learned", "cross_entropy"], BeforeValidator(snake_word)] = Field(
        "cross_entropy", description="Where the candidates come from."
    )
    forecast: Annotated[Literal["motion", "position", "kalman"], BeforeValidator(snake_word)] = Field(
        "motion",
        description="A moving target is rolled out; or it is taken to stay where it is seen, or filtered to be.",
    )
    rounds: int = Field(4, gt=0, le=1000, description="Over which cross_entropy shares the candidates out.")
    elite_share: float = Field(0.1, gt=0, le=1, description="Of a round's candidates, to which the next one is fitted.")

    forecaster_steps: int = Field(0, ge=0, description="The first steps of the run, in which the forecaster learns.")
    forecaster_learning_rate: float = Field(1e-3, gt=0, description="Its step size, which falls to zero over those.")
    forecaster_batch_size: BatchSize = Field(128, description="Steps in one of its gradient steps.")
    forecaster_epochs: int = Field(1, gt=0, description="Its passes over each rollout.")
    forecaster_optimizer: Annotated[Literal["adam", "sgd"], BeforeValidator(snake_word)] = "adam"

    imitation_steps: int = Field(
        0, ge=0, description="The next steps, in which the sampler copies the planner's picks."
    )
    learning_rate: Schedule = Field(3e-4, description="The learned sampler's step size. The keys below are PPO's.")
    n_steps: int = Field(128, gt=1, description="Steps of each environment in one rollout.")
    batch_size: PPOBatchSize = 128
    n_epochs: int = Field(10, gt=0)
    gamma: Share = 0.99
    gae_lambda: Share = 0.95
    clip_range: Schedule = 0.2
    normalize_advantage: bool = True
    ent_coef: NonNegativeFloat = 0.0
    vf_coef: NonNegativeFloat = 0.5
    max_grad_norm: float = Field(0.5, gt=0)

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
