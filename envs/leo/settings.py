"""The `env.*` keys of the walking robots."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ..common.words import snake_word


class RobotSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    task: Annotated[Literal["balancing_tf", "balancing", "walking"], BeforeValidator(snake_word)] = Field(
        "walking", description="In balancing_tf the legs hardly move, and the hips balance the torso on them."
    )
    varied_starts: bool = Field(True, description="Turn each leg joint a little, at random, at the start.")
    time_limit: float = Field(16.5, ge=0.1, le=1e6, description="Seconds after which an episode is cut off.")
    goal_distance: float = Field(5.0, ge=0, description="Metres that a walk must cover, with no fall, to be a success.")


class LeoSettings(RobotSettings, frozen=True):
    time_limit: float = Field(20.0, ge=0.1, le=1e6, description="Seconds after which an episode is cut off.")
    torso_mass: float = Field(0.94226, ge=0.1, le=10, description="kg; the perturbed Leo's is 1.41339.")
    joint_friction: float = Field(0.0, ge=0, le=10, description="Viscous, N m s/rad; the perturbed Leo's is 0.03.")
