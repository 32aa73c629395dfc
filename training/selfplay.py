"""The league of a run, with all that it cannot do refused before training starts."""

import logging
from typing import Any

from sb3_contrib import ARS
from stable_baselines3.common.vec_env import VecEnv

from ..agents.methods.selfplay.league import League
from ..wrappers.two_player.seated import is_for_two
from ..wrappers.two_player.turns import is_in_turns, with_opponent
from .common.errors import InputError, as_input_error
from .config.run import Settings
from .environments import find_environment

log = logging.getLogger(__name__)


def has_league(settings: Settings) -> bool:
    return settings.algo.get("league") is not None


def seated_for_training(venv: VecEnv, settings: Settings) -> VecEnv:
    if not has_league(settings):
        plays_both_sides = is_in_turns(venv) and settings.algo.get("side_key")
        if is_for_two(venv) and not plays_both_sides:
            cure = "Set" if "league" in settings.algo else "Choose an algorithm that plays, such as ppo_gail, and set"
            raise InputError(f"{settings.environment} has a second seat, and nobody for it. {cure} algo.league=true.")
        return venv
    if not is_for_two(venv):
        raise InputError(
            f"algo.league needs a game for two, and {settings.environment} has no seat_spaces. "
            "Remove algo.league, or see docs/selfplay.md for how to write such a game."
        )
    if warning := find_environment(settings.environment).unfairness(settings.env):
        log.warning(warning)
    with as_input_error(ValueError):
        return with_opponent(venv)


def build_league(model: Any, settings: Settings) -> League:
    if isinstance(model, ARS):
        raise InputError(
            "ars cannot have a league: its candidates must meet the same opponents. Choose another algorithm."
        )
    if settings.algo["frame_stack"] > 1:
        raise InputError("A league's opponents see single frames. Set algo.frame_stack=1, or use recurrent_ppo.")
    with as_input_error(ValueError):
        return League(model, **settings.algo["league"])
