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
        "academy_3_vs_1_with_keeper", max_length=200, description="One of the engine's, such as 11_vs_11_kaggle."
    )
    seats: int = Field(1, ge=1, le=2, description="With 1 the bots have the right side. A league or --opponent sets 2.")
    observation: Annotated[Literal["features", "simple115"], BeforeValidator(snake_word)] = Field(
        "features", description="football-paris's features with a mask, or the engine's 115 floats."
    )
    mask_rules: Annotated[list[MaskRule], BeforeValidator(_words)] = Field(
        ["possession", "sticky"], description="The groups of actions that the mask forbids where they are of no use."
    )
    goal_reward: float = Field(5.0, description="For a goal; minus that for one conceded.")
    win_reward: float = Field(5.0, description="For leading at a match's final whistle; minus that for trailing.")
    zone_reward: float = Field(0.003, description="Each step, times -2 with the ball in our box to 2 in theirs.")
    card_reward: float = Field(1.0, description="For a yellow card of theirs; minus that for one of ours.")
