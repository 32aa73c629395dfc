"""Where a policy is evaluated: in which environment, with which keys, and against whom."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from stable_baselines3.common.vec_env import VecEnv

from ...agents.spaces import mismatch
from ...wrappers.seated import is_for_two
from ...wrappers.turns import with_opponent
from ..environments import find_environment
from ..environments.kinds import Environment, Simulated
from ..errors import InputError, as_input_error
from ..policy import Policy
from ..settings.evaluating import environment_keys, playing_changes
from ..settings.run import RunSettings, Settings
from ..vec_envs import Wrappers, build_vec_env, worker_options
from .players import OtherSeat, RandomPlayer
from .video import check_can_draw

log = logging.getLogger(__name__)


class Opponent(NamedTuple):
    name: str
    policy: Policy | None  # None acts at random
    deterministic: bool = True


class Arena(NamedTuple):
    """Where policies are evaluated."""

    environment: Environment
    keys: dict[str, Any]
    wrappers: Wrappers
    run: RunSettings | None = None  # whose workers shield a training run from a simulator that crashes
    opponent: Opponent | None = None  # with none, the other seat of a game for two acts at random

    @classmethod
    def of_run(cls, settings: Settings, keys: dict[str, Any]) -> "Arena":
        environment = find_environment(settings.environment)
        is_embedded = environment.simulator(keys) == "embedded"
        return cls(environment, keys, settings.algo["env_wrapper"], None if is_embedded else settings.run)

    @property
    def servers(self) -> list[str]:
        return self.environment.servers(self.keys)

    @property
    def simulator(self) -> str:
        return self.environment.simulator(self.keys)

    @property
    def batch_size(self) -> int:
        return self.environment.most_at_once(self.keys)

    def open(self, n_envs: int, **more: Any) -> "closing[VecEnv]":
        options = {} if self.run is None else worker_options(self.run, n_envs)
        keys = self.environment.on_servers(self.keys, slice(n_envs)) | more
        with ExitStack() as on_failure:
            venv = build_vec_env(self.environment.name, keys, n_envs, self.wrappers, **options)
            venv = self._seated(on_failure.enter_context(closing(venv)))
            on_failure.pop_all()
        return closing(venv)

    def _seated(self, venv: VecEnv) -> VecEnv:
        if not is_for_two(venv):
            if self.opponent is not None:
                raise InputError(f"{self.environment.name} is no game for two. Leave out --opponent.")
            return venv
        with as_input_error(ValueError):
            seated = with_opponent(venv)
        name, policy, deterministic = self.opponent or Opponent("random", None)
        if policy is not None and (difference := mismatch(policy, seated)):
            raise InputError(
                f"The opponent {name} does not fit this game: it was trained on {difference}. Choose another."
            )
        seated.opponent = OtherSeat(policy or RandomPlayer(seated, 0, self.environment.legal_key), deterministic)
        return seated

    def open_for_filming(self, venv: VecEnv | None, stack: ExitStack) -> VecEnv:
        """Where to film: an environment of its own, unless `venv` holds the servers."""
        if venv is None or not self.servers:
            venv = stack.enter_context(self.open(1, render_mode="rgb_array"))
            check_can_draw(venv, self.environment.name)
        return venv

    def benchmark(self) -> tuple[int | None, str]:
        """How many episodes a route file has here, and what to know of its results."""
        if not (isinstance(self.environment, Simulated) and self.keys.get("routes")):
            return None, ""
        with self.open(1) as probe:
            return probe.get_attr("n_fixed_episodes")[0], probe.get_attr("remark")[0]


def choose_arena(
    trained: Policy | None,
    env: str | None,
    preset: str | None,
    changes: Mapping[str, Any],
    for_recording: bool,
    opponent: Opponent | None = None,
) -> Arena:
    """A policy's test environment, or that of `env`. Recording takes the training one, so that tests stay unseen.

    A match takes the training one too, since `eval_env` is where a run meets the bots.
    """
    trained = trained or (opponent.policy if opponent else None)
    if env is None and trained is None:
        raise InputError("Name the environment to play in, as in --env carla.")
    environment = find_environment(env or (trained.settings.environment if trained else ""))
    wrappers = trained.settings.algo["env_wrapper"] if trained else ()
    base: dict[str, Any] | None = None
    if trained is not None and environment.name == trained.settings.environment and preset is None:
        base = trained.env_keys(playing_changes(trained.settings, for_recording, opponent is not None))
        base |= environment.not_inherited
    keys = environment_keys(environment, base, preset, changes, for_recording, opponent is not None)
    keys_in_play = environment.checked(keys | dict(environment.for_two), "env") if opponent else keys
    arena = Arena(environment, keys_in_play, wrappers, opponent=opponent)
    if base is not None and trained is not None and environment.servers(trained.settings.env) and not arena.servers:
        log.warning("This policy was trained on servers. With no --server, it plays in the embedded world.")
    had_options = trained is not None and trained.settings.env.get("thor_options")
    if had_options and arena.simulator == "thor" and not arena.keys["thor_options"]:
        log.warning("A run's env.thor_options may name a program, so they are not used again. Give them with --set.")
    if opponent is not None:
        _warn_of_unfairness(environment, keys, opponent)
    return arena


def _warn_of_unfairness(environment: Environment, keys: Mapping[str, Any], opponent: Opponent) -> None:
    if warning := environment.unfairness(keys):
        log.warning(warning)
    trained_with = opponent.policy.settings.env if opponent.policy else {}
    theirs = {key: value for key, value in trained_with.items() if key not in environment.for_one}
    if changed := [f"env.{key}={value}" for key, value in theirs.items() if keys.get(key, value) != value]:
        log.warning(f"Both seats play under the same keys, but {opponent.name} was trained with {', '.join(changed)}.")
