"""The `env.*` keys of Dou Dizhu."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, Field


def _word(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


class DouDizhuSettings(BaseModel, extra="forbid", frozen=True):
    opponent: Annotated[Literal["expert", "random", "self"], BeforeValidator(_word)] = Field(
        "expert", description="Who plays the other side. With self, every move is the caller's."
    )
    side: Annotated[Literal["alternate", "landlord", "peasants"], BeforeValidator(_word)] = Field(
        "alternate", description="The caller's, against expert or random. An even seed starts as the landlord."
    )
    score: Annotated[Literal["win", "doubling"], BeforeValidator(_word)] = Field(
        "win", description="1 for a win and -1 for a loss; or that, doubled by each bomb and by the rocket."
    )
    open_hands: bool = Field(False, description="Fill the observation's other_hands, for a critic in training.")
