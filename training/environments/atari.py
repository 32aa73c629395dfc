"""`--env atari`, and the ids that name a game."""

import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym

from ...envs.atari.settings import AtariSettings, keys_in_id
from ..common.errors import as_input_error
from ..common.plugins import import_module, require_extra
from .kinds import Keys, Own

ALE = "ale_py"  # importing it registers the games with Gymnasium


def gymnasium_atari_id(name: str) -> str | None:
    """`module:ID`, if the name is one of Gymnasium's Atari ids. That is the bare emulator, with no preprocessing."""
    module, _, env_id = name.strip().rpartition(":")
    if not module and keys_in_id(env_id):
        require_extra(ALE, "atari", f"--env {name}")
    if module:
        import_module(module)
    elif env_id not in gym.registry and importlib.util.find_spec(ALE):
        import_module(ALE)
    games = (known for known, spec in gym.registry.items() if "AtariEnv" in str(spec.entry_point))
    return next((f"{module or ALE}:{known}" for known in games if known.lower() == env_id.lower()), None)


def preprocesses_frames(wrappers: Iterable[str]) -> bool:
    """Whether one of these classes is SB3's or Gymnasium's own preprocessing, which needs the bare emulator."""
    return any("atari_wrappers" in name or name.endswith(("AtariWrapper", "AtariPreprocessing")) for name in wrappers)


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
        require_extra(ALE, "atari", "--env atari")
        return self.settings_and_mode({**self.named_keys, **keys})


# With no random actions, a deterministic policy may wait for ever for a ball that it has to serve.
_WHOLE_GAMES = {"clip_rewards": False, "lives_end_episodes": False, "random_actions": 0.01}
ATARI = Arcade(
    name="atari",
    settings=AtariSettings,
    validation=_WHOLE_GAMES,
    test=_WHOLE_GAMES,
    demonstration=_WHOLE_GAMES,
    observation_keys=("colour", "threads"),
)
