"""Environments by name: our simulators, and any Gymnasium id. Looking one up imports nothing heavy."""

from dataclasses import replace
from typing import Any

import gymnasium as gym

from ..envs.atari.settings import AtariSettings, keys_in_id
from ..envs.batch import BatchSimulator
from ..envs.doudizhu.settings import DouDizhuSettings
from ..envs.driving.settings import DrivingSettings
from ..envs.drone.settings import DroneSettings
from ..envs.football.settings import FootballSettings
from ..envs.leo.settings import LeoSettings, RobotSettings
from .environment_kinds import Arcade, Cards, Catching, Driving, Environment, Football, Own, Robot
from .errors import InputError, nearest
from .plugins import import_module, require_extra
from .registration import GYM_IDS


def _driving(settings: DrivingSettings, n_envs: int) -> BatchSimulator:
    from ..envs.driving.task import open_task

    if settings.server:
        require_extra("carla", "carla", f"The server at {settings.server[0]}")
    return open_task(settings, n_envs)


def _drone(settings: DroneSettings, n_envs: int) -> BatchSimulator:
    from ..envs.drone.task import open_task

    if settings.world == "thor":
        require_extra("ai2thor", "thor", "env.world=thor")
    return open_task(settings, n_envs)


def _doudizhu(settings: DouDizhuSettings, n_envs: int) -> BatchSimulator:
    from ..envs.doudizhu.task import DouDizhu

    return DouDizhu(settings, n_envs)


_AGAINST_THE_EXPERT = {"opponent": "expert", "open_hands": False}
_UNDISTURBED_ROUTE = {"endless": False, "steer_noise": 0.0, "pedal_noise": 0.0, "pedal_lapses": 0.0}
SIMULATED = {
    environment.name: environment
    for environment in (
        Driving(
            name="carla",
            settings=DrivingSettings,
            build=_driving,
            validation=_UNDISTURBED_ROUTE | {"town": "validation", "routes": None, "server": []},
            test=_UNDISTURBED_ROUTE | {"town": "test", "routes": None},
            demonstration={"endless": False, "steer_noise": 0.4, "pedal_noise": 0.4},
            file_keys=("town", "routes"),
            not_inherited={"server": [], "server_restart": []},
        ),
        Catching(
            name="drone",
            settings=DroneSettings,
            build=_drone,
            validation={"room": "validation"},
            test={"room": "test"},
            groups=("difficulty", "object"),
            not_inherited={"thor_options": {}},
        ),
        Cards(
            name="doudizhu",
            settings=DouDizhuSettings,
            build=_doudizhu,
            validation=_AGAINST_THE_EXPERT,
            test=_AGAINST_THE_EXPERT,
            demonstration=_AGAINST_THE_EXPERT,
            for_two={"opponent": "self"},
            for_one=_AGAINST_THE_EXPERT,
            groups=("side",),
            legal_key="legal_moves",
        ),
    )
}
ROBOTS = {
    name: Robot(name=name, settings=LeoSettings if name == "leo" else RobotSettings, test={"varied_starts": True})
    for name in ("leo", "hopper", "walker2d", "halfcheetah")
}
FOOTBALL = Football(name="football", settings=FootballSettings, for_two={"seats": 2})
# With no random actions, a deterministic policy may wait for ever for a ball that it has to serve.
_WHOLE_GAMES = {"clip_rewards": False, "lives_end_episodes": False, "random_actions": 0.01}
ATARI = Arcade(
    name="atari", settings=AtariSettings, validation=_WHOLE_GAMES, test=_WHOLE_GAMES, demonstration=_WHOLE_GAMES
)
OWN: dict[str, Own] = {**SIMULATED, FOOTBALL.name: FOOTBALL, ATARI.name: ATARI, **ROBOTS}


def find_environment(name: str) -> Environment:
    module, colon, env_id = name.strip().rpartition(":")
    if module:
        import_module(module)
    for environment in OWN.values():
        if env_id.lower() in (environment.name, GYM_IDS[environment.name].lower()):
            return environment
    if not module and (keys := keys_in_id(env_id)):
        return replace(ATARI, named_keys=keys)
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
