"""The `env.*` keys of the walking robots."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ..common.words import snake_word


class RobotSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    task: Annotated[Literal["balancing_tf", "balancing", "walking"], BeforeValidator(snake_word)] = Field(
        "walking",
        description="The stage to learn. In balancing_tf the legs are nearly fixed, and only the torso moves.",
    )
    varied_starts: bool = Field(True, description="Add a little noise to the leg joints' starting angles.")
    time_limit: float = Field(16.5, ge=0.1, le=1e6, description="Seconds after which an episode is truncated.")
    goal_distance: float = Field(5.0, ge=0, description="Metres to walk, without a fall, for a success.")
    harness: float = Field(
        0.0,
        ge=0,
        le=0.9,
        description="The share of the way to a fall that a safety harness takes away; 0 is no harness.",
    )
    harness_cost: float = Field(
        8.0, ge=0, le=1000, description="Taken from a step's reward for each strap of the harness that is taut."
    )


class LeoSettings(RobotSettings, frozen=True):
    time_limit: float = Field(20.0, ge=0.1, le=1e6, description="Seconds after which an episode is truncated.")
    torso_mass: float = Field(0.94226, ge=0.1, le=10, description="Torso mass, kg; the perturbed Leo's is 1.41339.")
    joint_friction: float = Field(
        0.0, ge=0, le=10, description="Viscous friction of each leg joint, N m s/rad; the perturbed Leo's is 0.03."
    )
