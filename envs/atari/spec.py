"""`--env atari`, and the ids that name a game."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from ..spec import Keys, TaskSpec
from .settings import AtariSettings

# With no random actions, a deterministic policy may wait for ever for a ball that it has to serve.
_WHOLE_GAMES = {"clip_rewards": False, "lives_end_episodes": False, "random_actions": 0.01}


@dataclass(frozen=True, kw_only=True)
class AtariSpec(TaskSpec):
    def make_env(self, settings: AtariSettings, render_mode: str | None) -> gym.Env:
        from .games import AtariGame

        return AtariGame(settings, render_mode)

    def make_vector_env(self, settings: AtariSettings, n_envs: int) -> Any:
        from .games import AtariGames

        return AtariGames(settings, n_envs)

    def simulator(self, keys: Keys) -> str:
        return "ale"

    def describe_simulator(self, keys: Keys) -> str:
        return f"the Arcade Learning Environment, {keys['game']}"

    def required_extra(self, keys: Keys) -> tuple[str, str] | None:
        return "ale_py", "atari"


ATARI = AtariSpec(
    settings_class=AtariSettings,
    validation=_WHOLE_GAMES,
    test=_WHOLE_GAMES,
    demonstration=_WHOLE_GAMES,
    observation_keys=("colour", "threads"),
    choice_keys=("game",),
)
