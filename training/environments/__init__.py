"""Environments by name: our simulators, and any Gymnasium id. Looking one up imports nothing heavy."""

from dataclasses import replace
from typing import Any

import gymnasium as gym

from ...envs.atari.settings import keys_in_id
from ..common.errors import InputError, nearest
from ..common.plugins import import_module
from ..registration import GYM_IDS
from .atari import ALE, ATARI, gymnasium_atari_id
from .doudizhu import DOUDIZHU
from .driving import CARLA
from .drone import DRONE
from .football import FOOTBALL
from .kinds import Environment, Own
from .leo import ROBOTS

SIMULATED = {environment.name: environment for environment in (CARLA, DRONE, DOUDIZHU)}
OWN: dict[str, Own] = {**SIMULATED, FOOTBALL.name: FOOTBALL, ATARI.name: ATARI, **ROBOTS}


def find_environment(name: str, like: str = "") -> Environment:
    """`like` is the environment of the run in hand. If that is a bare Atari game, then an Atari id means one too."""
    if like.startswith(f"{ALE}:"):
        name = gymnasium_atari_id(name) or name
    module, colon, env_id = name.strip().rpartition(":")
    if module:
        import_module(module)
    for environment in OWN.values():
        if env_id.lower() in (environment.name, GYM_IDS[environment.name].lower()):
            return environment
    if not module and (keys := keys_in_id(env_id)):
        return replace(ATARI, named_keys=keys)
    if game := gymnasium_atari_id(name):  # such as Pong-v4
        return Environment(game)
    matches = (
        [env_id] if env_id in gym.registry else [known for known in gym.registry if known.lower() == env_id.lower()]
    )
    if not matches:
        raise InputError(
            f"There is no environment {env_id!r}. {nearest(env_id, [*OWN, *gym.registry])}"
            f"Choose {', '.join(OWN)} or a Gymnasium id; module:Id imports the module that registers it."
        )
    return Environment(module + colon + matches[0])


def make_env(name: str, **keys: Any) -> gym.Env:
    """A `gymnasium.Env`. The keywords are the `env.*` keys, and `render_mode`."""
    return find_environment(name).make(keys)
