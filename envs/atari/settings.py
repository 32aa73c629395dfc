"""The `env.*` keys of Atari."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

_GYMNASIUM_ID = re.compile(r"ALE/(\w+)-v5|(\w+)NoFrameskip-v4", re.IGNORECASE)
V5_STICKY_ACTIONS = 0.25


def _letters(value: Any) -> Any:
    """MsPacman, ms_pacman and Ms-Pacman are one game."""
    return re.sub(r"[\s_-]", "", value).lower() if isinstance(value, str) else value


class AtariSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    game: Annotated[str, BeforeValidator(_letters)] = Field(
        "breakout", max_length=200, description="One of ale-py's, such as pong or ms_pacman."
    )
    colour: bool = Field(False, description="Three channels a frame, in place of one grey one.")
    sticky_actions: float = Field(0.0, ge=0, le=1, description="The chance that a frame repeats the last one's action.")
    random_actions: float = Field(0.0, ge=0, le=1, description="The chance that a step's action is drawn at random.")
    max_frames: int = Field(108_000, ge=100, lt=2**31, description="Where a game is truncated; a step is four frames.")
    clip_rewards: bool = Field(False, description="To [-1, 1]. The scores that training logs are not clipped.")
    lives_end_episodes: bool = Field(False, description="A lost life ends the episode, and the game goes on.")
    threads: int = Field(0, ge=0, le=1024, description="For the emulators; 0 is one a core.")


def keys_in_id(env_id: str) -> dict[str, Any] | None:
    """What ALE/Pong-v5 or PongNoFrameskip-v4 says. None for any other name."""
    if (match := _GYMNASIUM_ID.fullmatch(env_id)) is None:
        return None
    return (
        {"game": match[1], "sticky_actions": V5_STICKY_ACTIONS}
        if match[1]
        else {"game": match[2], "sticky_actions": 0.0}
    )
