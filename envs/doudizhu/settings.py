"""The `env.*` keys of Dou Dizhu."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from ..common.words import word


class DouDizhuSettings(BaseModel, extra="forbid", frozen=True):
    opponent: Annotated[Literal["expert", "random", "self"], BeforeValidator(word)] = Field(
        "expert", description="Who plays the other side: the rule player, random moves, or (self) the policy itself."
    )
    side: Annotated[Literal["alternate", "landlord", "peasants"], BeforeValidator(word)] = Field(
        "alternate", description="The policy's side against expert or random. With alternate, an even seed is landlord."
    )
    score: Annotated[Literal["win", "doubling"], BeforeValidator(word)] = Field(
        "win", description="The reward: 1 for a win and -1 for a loss. With doubling, each bomb or rocket doubles it."
    )
    bidding: bool = Field(
        False,
        description="Open each deal with an auction for the landlord. The policy then holds one hand, for points.",
    )
    open_hands: bool = Field(False, description="Show the other hands to the critic in training, as other_hands.")

    @model_validator(mode="after")
    def _check_side(self) -> "DouDizhuSettings":
        if self.bidding and self.side != "alternate":
            raise ValueError("With env.bidding=true, the auction decides who is the landlord. Leave env.side out.")
        if self.opponent == "self" and self.side != "alternate":
            raise ValueError(
                "env.side has no effect in self-play, in a match or with --play. Leave it out; "
                "set eval_env.side, or name your seat, as in --play peasant."
            )
        return self
