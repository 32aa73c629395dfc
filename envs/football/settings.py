"""The `env.*` keys of football."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field

from ..common.words import as_list, snake_word

MaskRule = Literal["possession", "sticky", "shooting", "set_pieces", "crosses"]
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
    observation: Annotated[Literal["features", "simple115"], BeforeValidator(snake_word)] = Field(
        "features", description="The observation: football-paris's features with a mask, or the engine's simple115v2."
    )
    mask_rules: Annotated[list[MaskRule], BeforeValidator(_words)] = Field(
        ["possession", "sticky"], description="The rules by which the action mask forbids useless actions."
    )
    goal_reward: float = Field(5.0, description="Reward for a goal, and penalty for a goal conceded.")
    win_reward: float = Field(5.0, description="Reward for winning a match, and penalty for losing it.")
    zone_reward: float = Field(0.003, description="Reward per step, times the ball's zone value, from -2 to 2.")
    card_reward: float = Field(1.0, description="Reward for an opponent's yellow card, and penalty for one's own.")
