"""`--env football`, in Google Research Football's engine."""

import importlib.util
from dataclasses import dataclass

import gymnasium as gym

from ..spec import Keys, TaskSpec
from .settings import FAIR_SCENARIOS, FootballSettings


@dataclass(frozen=True, kw_only=True)
class FootballSpec(TaskSpec):
    def make_env(self, settings: FootballSettings, render_mode: str | None) -> gym.Env:
        cure = "In the checkout, run: make football"
        if importlib.util.find_spec("gfootball") is None:
            raise ValueError(f"--env football needs the gfootball engine, which has to be compiled. {cure}")
        try:
            from .football import FootballEnv
        except ImportError as error:
            raise ValueError(f"The gfootball engine cannot be loaded ({error}). {cure}") from error
        return FootballEnv(settings, render_mode)

    def simulator(self, keys: Keys) -> str:
        return "gfootball"

    def describe_simulator(self, keys: Keys) -> str:
        return f"Google Research Football, {keys['scenario']}"

    def seat_advantage(self, keys: Keys) -> str:
        if keys["scenario"] in FAIR_SCENARIOS:
            return ""
        return f"The teams of {keys['scenario']} are not equal. Those of {', '.join(FAIR_SCENARIOS)} are."


TRAINING_ONLY = {"stall_limit": 0.0, "random_openings": 0.0}
FOOTBALL = FootballSpec(
    settings_class=FootballSettings,
    validation=TRAINING_ONLY,
    test=TRAINING_ONLY,
    observation_keys=("observation", "mask_rules", "action_repeat", "glimpse_every"),
    title_keys=("scenario",),
    two_player={"seats": 2},
    max_eval_envs=8,
    steps_in_threads=True,
    choice_keys=("mask_rules", "observation", "scenario"),
)
