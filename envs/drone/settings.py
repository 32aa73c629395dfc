"""The `env.*` keys of the drone's task."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from ..common.words import as_list, word
from .objects import GROUPS, NAMES

N_ROOMS = {
    "embedded": {"train": 500, "validation": 25, "test": 25},
    "thor": {"train": 20, "validation": 5, "test": 5},  # its living rooms, in this order
}


def _objects(value: Any) -> list[str]:
    names = [re.sub(r"[ -]", "_", word(str(name))) for name in as_list(value)]
    if not names or not all(name in (*GROUPS, *NAMES) for name in names):
        raise ValueError(f"it should be {', '.join(GROUPS)}, or a list of some of {', '.join(NAMES)}")
    return names


def _room(name: str) -> str:
    if not re.fullmatch(r"(train|validation|test)(-[0-9]{1,9})?", name):
        raise ValueError("it should be train, validation or test, or one room of them such as test-3")
    return name


class DroneSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    world: Annotated[Literal["embedded", "thor"], BeforeValidator(word)] = Field(
        "embedded", description="Our own simulator, or AI2-THOR."
    )
    room: Annotated[str, BeforeValidator(word), AfterValidator(_room)] = Field(
        "train", description="train, validation or test, or one room of them such as test-3."
    )
    objects: Annotated[list[str], BeforeValidator(_objects)] = Field(
        ["all"], description="all, seen, unseen, or a list of names. They are thrown equally often."
    )
    difficulty: Annotated[Literal["any", "easy", "medium", "hard"], BeforeValidator(word)] = Field(
        "any", description="Throws that hit anything but the floor never, once or twice, or more often."
    )
    mobility: float = Field(1.0, gt=0, le=1, description="The share of 25 m/s2 that the drone has along each axis.")
    movement_noise: float = Field(0.0, ge=0, le=1, description="A moving step is off by a third of this, m, an axis.")
    image_size: int = Field(64, ge=16, le=1024, description="Pixels along each side of a frame.")
    expert_horizon: int = Field(3, ge=1, le=50, description="Steps that the expert looks ahead.")
    thor_options: dict[str, Any] = Field({}, description="More keywords for AI2-THOR's Controller, such as x_display.")

    @model_validator(mode="after")
    def _suits_the_world(self) -> "DroneSettings":
        group, _, number = self.room.partition("-")
        if number and int(number) >= (count := N_ROOMS[self.world][group]):
            raise ValueError(f"there is no room {self.room}: they are {group}-0 to {group}-{count - 1}")
        if self.world == "thor" and self.difficulty != "any":
            raise ValueError("AI2-THOR tells a throw's difficulty only afterwards, so leave difficulty at any")
        return self

    @property
    def rooms(self) -> tuple[str, range]:
        """A group, and the numbers in it."""
        group, _, number = self.room.partition("-")
        return group, range(int(number), int(number) + 1) if number else range(N_ROOMS[self.world][group])

    @property
    def kinds(self) -> list[int]:
        """Indices into `THINGS`."""
        chosen = {name for entry in self.objects for name in GROUPS.get(entry, (entry,))}
        return [kind for kind, name in enumerate(NAMES) if name in chosen]
