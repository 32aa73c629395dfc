"""The `env.*` keys of football."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ..common.words import as_list, snake_word

MaskRule = Literal["possession", "sticky", "shooting", "long_shots", "set_pieces", "crosses"]
FAIR_SCENARIOS = ("1_vs_1_easy", "5_vs_5", "11_vs_11_kaggle", "11_vs_11_competition")  # their teams are equal


def _words(value: Any) -> Any:
    return [snake_word(item) for item in as_list(value or [])]


class FootballSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    scenario: Annotated[str, BeforeValidator(snake_word)] = Field(
        "academy_3_vs_1_with_keeper", max_length=200, description="A gfootball scenario, such as 11_vs_11_kaggle."
    )
    seats: int = Field(
        1, ge=1, le=2, description="The sides that policies play: 1 against the bots. A league or --opponent sets 2."
    )
    observation: Annotated[Literal["features", "egocentric", "simple115"], BeforeValidator(snake_word)] = Field(
        "features",
        description="The observation: football-paris's features, the active player's view, or the engine's 115 floats.",
    )
    action_repeat: int = Field(1, ge=1, le=10, description="The engine's steps of 0.1 s that an action lasts.")
    glimpse_every: int = Field(
        1, ge=1, le=10_000, description="The steps from one observation that shows the pitch to the next. Others are 0."
    )
    random_openings: float = Field(
        0.0,
        ge=0,
        le=1,
        description="The share of episodes that begin after a random run of up to 1.8 s. Tests leave it out.",
    )
    stall_limit: float = Field(
        0.0, ge=0, description="Seconds without the ball gaining ground after which a drill is truncated; 0 is never."
    )
    mask_rules: Annotated[list[MaskRule], BeforeValidator(_words)] = Field(
        ["possession", "sticky"], description="The rules by which the action mask forbids useless actions."
    )
    goal_reward: float = Field(5.0, description="Reward for a goal, and penalty for a goal conceded.")
    win_reward: float = Field(5.0, description="Reward for winning a match, and penalty for losing it.")
    zone_reward: float = Field(0.003, description="Reward per step, times the ball's zone value, from -2 to 2.")
    progress_reward: float = Field(
        0.0, description="Reward for taking the ball from the centre spot to the opponent's goal, paid on the way."
    )
    card_reward: float = Field(1.0, description="Reward for an opponent's yellow card, and penalty for one's own.")
