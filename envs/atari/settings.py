"""The `env.*` keys of Atari."""

import re
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

_GYMNASIUM_ID = re.compile(r"ALE/(\w+)-v5|(\w+)NoFrameskip-v4", re.IGNORECASE)
V5_STICKY_ACTIONS = 0.25


def _normalize_game(value: Any) -> Any:
    """Make MsPacman, ms_pacman and Ms-Pacman the same name."""
    return re.sub(r"[\s_-]", "", value).lower() if isinstance(value, str) else value


class AtariSettings(BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    game: Annotated[str, BeforeValidator(_normalize_game)] = Field(
        "breakout", max_length=200, description="The name of an ale-py game, such as pong or ms_pacman."
    )
    colour: bool = Field(False, description="Observe RGB frames instead of greyscale ones.")
    sticky_actions: float = Field(0.0, ge=0, le=1, description="Probability that a frame repeats the last action.")
    random_actions: float = Field(0.0, ge=0, le=1, description="Probability that a step takes a random action.")
    max_frames: int = Field(108_000, ge=100, lt=2**31, description="Frames until a game is truncated; 4 per step.")
    clip_rewards: bool = Field(False, description="Clip rewards to [-1, 1]. Logged scores are not clipped.")
    lives_end_episodes: bool = Field(False, description="End the episode, but not the game, at each lost life.")
    threads: int = Field(0, ge=0, le=1024, description="Threads that step the emulators; 0 is one per core.")


def keys_in_id(env_id: str) -> dict[str, Any] | None:
    """The `env.*` keys that an id such as ALE/Pong-v5 or PongNoFrameskip-v4 implies, or None for any other id."""
    if (match := _GYMNASIUM_ID.fullmatch(env_id)) is None:
        return None
    return {"game": match[1] or match[2], "sticky_actions": V5_STICKY_ACTIONS if match[1] else 0.0}
