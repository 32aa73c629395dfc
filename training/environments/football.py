"""`--env football`."""

import importlib.util
from dataclasses import dataclass

import gymnasium as gym

from ...envs.football.settings import FAIR_SCENARIOS, FootballSettings
from ..common.errors import InputError, as_input_error
from .kinds import Keys, Own


@dataclass(frozen=True, kw_only=True)
class Football(Own):
    """In Google Research Football's engine."""

    def simulator(self, keys: Keys) -> str:
        return "gfootball"

    def introduction(self, keys: Keys) -> str:
        return f"Google Research Football, {keys['scenario']}"

    def most_at_once(self, keys: Keys) -> int:
        return 8

    def unfairness(self, keys: Keys) -> str:
        if keys["scenario"] in FAIR_SCENARIOS:
            return ""
        return f"The teams of {keys['scenario']} are not equal. Those of {', '.join(FAIR_SCENARIOS)} are."

    def make(self, keys: Keys) -> gym.Env:
        settings, mode = self.settings_and_mode(keys)
        cure = "In the checkout, run: make football"
        if importlib.util.find_spec("gfootball") is None:
            raise InputError(f"--env football needs the gfootball engine, which has to be compiled. {cure}")
        try:
            from ...envs.football.football import FootballEnv
        except ImportError as error:
            raise InputError(f"The gfootball engine cannot be loaded ({error}). {cure}") from error
        with as_input_error(ValueError):
            return FootballEnv(settings, mode)


FOOTBALL = Football(
    name="football", settings=FootballSettings, for_two={"seats": 2}, observation_keys=("observation", "mask_rules")
)
