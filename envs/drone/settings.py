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
        "embedded", description="The simulator: the built-in one (embedded), or AI2-THOR (thor)."
    )
    room: Annotated[str, BeforeValidator(word), AfterValidator(_room)] = Field(
        "train",
        description="The rooms: train (500; 20 in AI2-THOR), validation or test (25 each; 5), or one, as test-3.",
    )
    objects: Annotated[list[str], BeforeValidator(_objects)] = Field(
        ["all"],
        description="The objects to throw, equally often: all 20, the 15 seen, the 5 unseen, or a list of names.",
    )
    difficulty: Annotated[Literal["any", "easy", "medium", "hard"], BeforeValidator(word)] = Field(
        "any",
        description="Use only throws that hit walls or furniture never (easy), 1-2 times (medium) or more (hard).",
    )
    mobility: float = Field(1.0, gt=0, le=1, description="The drone's thrust per axis, as a fraction of 25 m/s2.")
    movement_noise: float = Field(0.0, ge=0, le=1, description="Position noise per step and axis: 3 sigma, in m.")
    image_size: int = Field(64, ge=16, le=1024, description="The width and height of a camera frame, in pixels.")
    label_steps: int = Field(
        0, ge=0, le=50, description="Steps of the object's true path that labels() gives, after its present motion."
    )
    expert_horizon: int | None = Field(
        None,
        ge=1,
        le=50,
        description="With null the expert plans to the catch. With a number it follows the object over so many steps.",
    )
    thor_options: dict[str, Any] = Field({}, description="Extra keywords for AI2-THOR's Controller, as x_display.")

    @model_validator(mode="after")
    def _check_world(self) -> "DroneSettings":
        group, _, number = self.room.partition("-")
        if number and int(number) >= (count := N_ROOMS[self.world][group]):
            raise ValueError(f"there is no room {self.room}: they are {group}-0 to {group}-{count - 1}")
        if self.world == "thor" and self.difficulty != "any":
            raise ValueError("AI2-THOR knows a throw's difficulty only after the throw, so leave difficulty at any")
        return self

    @property
    def rooms(self) -> tuple[str, range]:
        """The split that `room` selects, and the room numbers within it."""
        group, _, number = self.room.partition("-")
        return group, range(int(number), int(number) + 1) if number else range(N_ROOMS[self.world][group])

    @property
    def kinds(self) -> list[int]:
        """The indices into `OBJECTS` that `objects` selects."""
        chosen = {name for entry in self.objects for name in GROUPS.get(entry, (entry,))}
        return [kind for kind, name in enumerate(NAMES) if name in chosen]
