"""The `env.*` keys of Dou Dizhu."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from ..common.words import word


class DouDizhuSettings(BaseModel, extra="forbid", frozen=True):
    opponent: Annotated[Literal["expert", "random", "self"], BeforeValidator(word)] = Field(
        "expert", description="Who plays the other side. With self, every move is the caller's."
    )
    side: Annotated[Literal["alternate", "landlord", "peasants"], BeforeValidator(word)] = Field(
        "alternate", description="The caller's, against expert or random. An even seed starts as the landlord."
    )
    score: Annotated[Literal["win", "doubling"], BeforeValidator(word)] = Field(
        "win", description="1 for a win and -1 for a loss; or that, doubled by each bomb and by the rocket."
    )
    open_hands: bool = Field(False, description="Fill the observation's other_hands, for a critic in training.")

    @model_validator(mode="after")
    def _a_side_needs_an_opponent(self) -> "DouDizhuSettings":
        if self.opponent == "self" and self.side != "alternate":
            raise ValueError(
                "env.side has no effect in self-play, in a match or with --play. Leave it out; "
                "set eval_env.side, or name your seat, as in --play peasant."
            )
        return self
