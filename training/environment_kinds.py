"""What training has to know of each kind of environment: how to check its keys, build it and speak of it."""

import importlib.util
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import BaseModel

from ..envs.batch import BatchSimulator, SimulatorGone
from ..envs.driving.settings import DrivingSettings
from ..envs.football.settings import FAIR_SCENARIOS
from ..wrappers.batch_env import BatchEnv
from .errors import InputError, as_input_error
from .plugins import import_module, require_extra
from .settings.checking import check

Keys = Mapping[str, Any]


@dataclass(frozen=True)
class Environment:
    """Any Gymnasium id, whose `env.*` keys are the keywords of `gymnasium.make`.

    `validation`, `test` and `demonstration` are the keys that differ from training for those purposes.
    """

    name: str
    validation: Keys = field(default_factory=dict)
    test: Keys = field(default_factory=dict)
    demonstration: Keys = field(default_factory=dict)
    for_two: Keys = field(default_factory=dict)  # the keys that open a second seat, for a league or an opponent
    file_keys: tuple[str, ...] = ()  # keys whose values may be paths
    groups: tuple[str, ...] = ()  # measures that are names, by which the successes are also counted
    legal_key: str | None = None  # the part of the observation that lists the only actions that it takes
    for_one: Keys = field(default_factory=dict)  # what makes a game that was learned by self-play a task to play alone
    named_keys: Keys = field(default_factory=dict)  # those that the name says, as ALE/Pong-v5 says its game
    # What an evaluation puts in place of a run's own: its servers may be busy, and its commands a stranger's.
    not_inherited: Keys = field(default_factory=dict)

    def simulator(self, keys: Keys) -> str:
        """The name that results carry."""
        return "gymnasium"

    def introduction(self, keys: Keys) -> str:
        return "Gymnasium's own"

    def most_at_once(self, keys: Keys) -> int:
        """The environments that an evaluation opens together. Other people's simulators may be heavy."""
        return 16

    def servers(self, keys: Keys) -> list[str]:
        """The addresses of those that hold the environments, one each."""
        return []

    def on_servers(self, keys: Keys, which: slice) -> dict[str, Any]:
        """The keys, with only these of their servers."""
        return dict(keys)

    def implied_by(self, changes: Keys) -> Keys:
        """What else changes when an evaluation is given these keys."""
        return {}

    def refusal(self, algorithm: str, algo: Keys) -> str:
        """Why one of the built-in algorithms cannot learn here with these `algo.*` keys, if it cannot."""
        return ""

    def unfairness(self, keys: Keys) -> str:
        """A warning, if one of two seats has the advantage."""
        return ""

    @property
    def keys(self) -> Collection[str]:
        return ()

    def checked(self, keys: Keys, section: str) -> dict[str, Any]:
        return dict(keys)

    def make(self, keys: Keys) -> gym.Env:
        module, _, env_id = self.name.rpartition(":")
        if module:
            import_module(module)  # again, since this may be a worker process
        lead = f"{self.name} cannot be made with the env.* keys {dict(keys)}: "
        if "server" in keys:
            lead = f"Only --env carla runs on CARLA servers. {lead}"
        with as_input_error(gym.error.Error, ImportError, TypeError, ValueError, KeyError, AssertionError, lead=lead):
            return gym.make(env_id, **keys)

    def uses_test(self, keys: Keys) -> bool:
        """Whether these keys name the test group of a file key, or a member of it such as test-3."""
        named = [(key, name) for key in self.file_keys for name in np.atleast_1d(keys.get(key) or [])]
        return any(name.lower().partition("-")[0] == self.test.get(key) for key, name in named)

    def with_files(self, keys: Keys, change: Callable[[str], str]) -> dict[str, Any]:
        """The keys, with `change` applied to every value that may be a path."""
        files = {key: keys[key] for key in self.file_keys if keys.get(key)}
        return {**keys, **{k: list(map(change, v)) if isinstance(v, list) else change(v) for k, v in files.items()}}


@dataclass(frozen=True, kw_only=True)
class Own(Environment):
    """One of ours, whose keys are typed."""

    settings: type[BaseModel]

    @property
    def keys(self) -> Collection[str]:
        return self.settings.model_fields

    def checked(self, keys: Keys, section: str) -> dict[str, Any]:
        return self.with_files(check(self.settings, keys, section).model_dump(mode="json"), _absolute)

    def settings_and_mode(self, keys: Keys) -> tuple[Any, str | None]:
        mode = keys.get("render_mode")
        settings = check(self.settings, {key: keys[key] for key in keys if key != "render_mode"}, "env")
        if mode not in (None, "rgb_array"):
            raise InputError(f"There is no render mode {mode!r}. Use 'rgb_array'.")
        return settings, mode


@dataclass(frozen=True, kw_only=True)
class Robot(Own):
    """One that walks, in MuJoCo."""

    def simulator(self, keys: Keys) -> str:
        return "mujoco"

    def introduction(self, keys: Keys) -> str:
        return "MuJoCo"

    def make(self, keys: Keys) -> gym.Env:
        settings, mode = self.settings_and_mode(keys)
        require_extra("mujoco", "mujoco", f"--env {self.name}")
        from ..envs.leo.gymnasium_robots import StagedRobot
        from ..envs.leo.leo import LeoEnv

        with as_input_error(ValueError):
            return LeoEnv(settings, mode) if self.name == "leo" else StagedRobot(self.name, settings, mode)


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
            from ..envs.football.football import FootballEnv
        except ImportError as error:
            raise InputError(f"The gfootball engine cannot be loaded ({error}). {cure}") from error
        with as_input_error(ValueError):
            return FootballEnv(settings, mode)


@dataclass(frozen=True, kw_only=True)
class Arcade(Own):
    """An Atari game."""

    def simulator(self, keys: Keys) -> str:
        return "ale"

    def introduction(self, keys: Keys) -> str:
        return f"the Arcade Learning Environment, {keys['game']}"

    def make(self, keys: Keys) -> gym.Env:
        settings, mode = self._checked_for_making(keys)
        from ..envs.atari.games import AtariGame

        with as_input_error(ValueError):
            return AtariGame(settings, mode)

    def make_vector(self, keys: Keys, n_envs: int) -> Any:
        settings, _ = self._checked_for_making(keys)
        from ..envs.atari.games import AtariGames

        with as_input_error(ValueError):
            return AtariGames(settings, n_envs)

    def _checked_for_making(self, keys: Keys) -> tuple[Any, str | None]:
        require_extra("ale_py", "atari", "--env atari")
        return self.settings_and_mode({**self.named_keys, **keys})


@dataclass(frozen=True, kw_only=True)
class Simulated(Own):
    """One of our own batch simulators."""

    build: Callable[[Any, int], BatchSimulator]

    def simulator(self, keys: Keys) -> str:
        return "embedded"

    def most_at_once(self, keys: Keys) -> int:
        return len(self.servers(keys)) or 100

    def make_batch(self, keys: Keys, n_envs: int) -> BatchSimulator:
        with as_input_error(ValueError):
            return self.build(check(self.settings, keys, "env"), n_envs)

    def make(self, keys: Keys) -> gym.Env:
        settings = {key: value for key, value in keys.items() if key != "render_mode"}
        return BatchEnv(self.make_batch(settings, 1), keys.get("render_mode"))


@dataclass(frozen=True, kw_only=True)
class Driving(Simulated):
    """In the embedded world, or on the CARLA servers that `env.server` names."""

    def simulator(self, keys: Keys) -> str:
        return "carla" if self.servers(keys) else super().simulator(keys)

    def introduction(self, keys: Keys) -> str:
        servers = self.servers(keys)
        return f"CARLA, at {', '.join(servers)}" if servers else "the embedded driving world, not a CARLA server"

    def servers(self, keys: Keys) -> list[str]:
        return check(DrivingSettings, {"server": keys.get("server")}, "env").server

    def on_servers(self, keys: Keys, which: slice) -> dict[str, Any]:
        return {**keys, "server": self.servers(keys)[which]}

    def implied_by(self, changes: Keys) -> Keys:
        """A route file brings its own rules, and under a leaderboard's rules the lights count."""
        if changes.get("routes"):
            return {"rules": "auto", "signals": True}
        rules = check(DrivingSettings, {"rules": changes.get("rules", "auto")}, "env").rules
        return {} if rules in ("auto", "training") else {"signals": True}

    def longest_silence_s(self, keys: Keys) -> float:
        """Of a worker whose server comes back and loads each of its maps."""
        settings = check(DrivingSettings, keys, "env")
        return settings.server_timeout + settings.server_patience * (2 + len(np.atleast_1d(settings.town)))

    def revive(self, keys: Keys) -> None:
        """Restart a lost server, or wait for it."""
        from ..envs.driving.server.connection import revive

        try:
            revive(check(DrivingSettings, keys, "env"))
        except (ValueError, OSError) as error:
            raise SimulatorGone(str(error)) from None


@dataclass(frozen=True, kw_only=True)
class Catching(Simulated):
    """The drone, in the world that `env.world` names."""

    def simulator(self, keys: Keys) -> str:
        return keys.get("world", "embedded")

    def introduction(self, keys: Keys) -> str:
        return "AI2-THOR" if self.simulator(keys) == "thor" else "the embedded drone world, not AI2-THOR"

    def most_at_once(self, keys: Keys) -> int:
        return 1 if self.simulator(keys) == "thor" else super().most_at_once(keys)

    def uses_test(self, keys: Keys) -> bool:
        return keys.get("room", "").startswith("test")


@dataclass(frozen=True, kw_only=True)
class Cards(Simulated):
    """Dou Dizhu."""

    def introduction(self, keys: Keys) -> str:
        return "the embedded Dou Dizhu engine"

    def most_at_once(self, keys: Keys) -> int:
        return 500

    def refusal(self, algorithm: str, algo: Keys) -> str:
        if algorithm not in ("dmc", "recurrent_ppo"):
            return f"{algorithm} would make illegal moves in {self.name}. Choose dmc or recurrent_ppo."
        if not {".", ":"} & set(algo["policy"]):
            return f"SB3's policies would make illegal moves in {self.name}. Leave algo.policy as the recipe has it."
        if (algo["normalize"] or {}).get("norm_obs"):
            return f"The observations of {self.name} are bits and moves' numbers. Set algo.normalize.norm_obs=false."
        return ""


def _absolute(name: str) -> str:
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isfile(path) else name
