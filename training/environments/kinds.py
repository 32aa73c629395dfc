"""What training has to know of each kind of environment: how to check its keys, build it and speak of it."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium as gym
import numpy as np
from pydantic import BaseModel

from ...envs.common.batch import BatchSimulator
from ...wrappers.batch_env import BatchEnv
from ..common.errors import InputError, as_input_error
from ..common.plugins import import_module
from ..config.checking import check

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
    observation_keys: tuple[str, ...] = ()  # they shape a policy's observations and actions, and not the world
    expert_keys: tuple[str, ...] = ()  # they change only how the expert acts
    file_keys: tuple[str, ...] = ()  # keys whose values may be paths
    groups: tuple[str, ...] = ()  # measures that are names, by which the successes are also counted
    legal_key: str | None = None  # the part of the observation that lists the only actions that it takes
    for_one: Keys = field(default_factory=dict)  # what makes a game that was learned by self-play a task to play alone
    named_keys: Keys = field(default_factory=dict)  # those that the name says, as ALE/Pong-v5 says its game
    # What an evaluation puts in place of a run's own: its servers may be busy.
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
        """What else changes when these keys are set over a stored run's or a preset's."""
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
        settings, mode = self.settings_and_mode(keys)
        with as_input_error(ValueError):
            return BatchEnv(self.build(settings, 1), mode)


def _absolute(name: str) -> str:
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.isfile(path) else name
