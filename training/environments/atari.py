"""`--env atari`, and the ids that name a game."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from ...envs.atari.settings import AtariSettings
from ..errors import as_input_error
from ..plugins import require_extra
from .kinds import Keys, Own


@dataclass(frozen=True, kw_only=True)
class Arcade(Own):
    """An Atari game."""

    def simulator(self, keys: Keys) -> str:
        return "ale"

    def introduction(self, keys: Keys) -> str:
        return f"the Arcade Learning Environment, {keys['game']}"

    def make(self, keys: Keys) -> gym.Env:
        settings, mode = self._checked_for_making(keys)
        from ...envs.atari.games import AtariGame

        with as_input_error(ValueError):
            return AtariGame(settings, mode)

    def make_vector(self, keys: Keys, n_envs: int) -> Any:
        settings, _ = self._checked_for_making(keys)
        from ...envs.atari.games import AtariGames

        with as_input_error(ValueError):
            return AtariGames(settings, n_envs)

    def _checked_for_making(self, keys: Keys) -> tuple[Any, str | None]:
        require_extra("ale_py", "atari", "--env atari")
        return self.settings_and_mode({**self.named_keys, **keys})


# With no random actions, a deterministic policy may wait for ever for a ball that it has to serve.
_WHOLE_GAMES = {"clip_rewards": False, "lives_end_episodes": False, "random_actions": 0.01}
ATARI = Arcade(
    name="atari", settings=AtariSettings, validation=_WHOLE_GAMES, test=_WHOLE_GAMES, demonstration=_WHOLE_GAMES
)
