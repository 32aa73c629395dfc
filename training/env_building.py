"""One Gymnasium environment as a policy meets it: the task, the policy's own wrappers, and its masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

from ..agents.spaces import members
from ..wrappers.masks import USUAL_MASK_KEY, MaskedActions, choice_counts, holds_mask, player_spaces
from ..wrappers.task_score import TaskScore
from ..wrappers.vec_wrapped import VecWrapped
from .environments import find_environment
from .environments.kinds import Keys
from .errors import InputError, as_input_error
from .plugins import import_class

Entry = str | Mapping[str, Any]  # module.Class, or {module.Class: keywords}
_SB3_SPACES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True)
class Wrapping:
    """What a policy brings to a task. It is false if that is no wrapper, so that a batch simulator can serve."""

    env_wrappers: Sequence[Entry] = ()
    vec_env_wrappers: Sequence[Entry] = ()
    mask_key: str = USUAL_MASK_KEY
    observes: bool = field(default=True, kw_only=True)  # false for the expert and for random actions

    @classmethod
    def of(cls, algo: Mapping[str, Any]) -> "Wrapping":
        mask_key = algo.get("mask_key") or algo["policy_kwargs"].get("mask_key") or USUAL_MASK_KEY
        return cls(algo["env_wrapper"], algo.get("vec_env_wrapper", []), mask_key)

    def __bool__(self) -> bool:
        return bool(self.env_wrappers or self.vec_env_wrappers)

    @property
    def time_limits(self) -> list[dict[str, Any]]:
        """These decide how much of the task is played, so they belong to the world and not to one policy."""
        return [{name: keys} for name, keys in _named(self.env_wrappers) if name.endswith("TimeLimit")]

    def around(self, env: gym.Env, name: str) -> gym.Env:
        """`name` is the task's, for messages."""
        env = _wrapped(env, self.env_wrappers, gym.Wrapper, "gymnasium.wrappers", name)
        if not self.vec_env_wrappers:
            return env
        home = "stable_baselines3.common.vec_env"
        return VecWrapped(env, lambda venv: _wrapped(venv, self.vec_env_wrappers, VecEnvWrapper, home, name))


def build_env(name: str, keys: Keys, wrapping: Wrapping) -> gym.Env:
    """For a VecEnv of ours: its infos have the task's own score, and no masked action reaches the task."""
    env = find_environment(name).make(keys)
    if wrapping:
        env = TaskScore(exposing_mask(env, wrapping), partial(wrapping.around, name=name))
    env = with_masks(env, wrapping.mask_key)
    if not wrapping.observes:
        return env if _suits_sb3(env.observation_space) else _Unobserved(env)
    _check_spaces(env, name)
    return env


def exposing_mask(task: gym.Env, wrapping: Wrapping) -> gym.Env:
    """A wrapper may flatten a mask in the observation out of sight, so `action_masks()` takes it from the task."""
    return (
        with_masks(task, wrapping.mask_key)
        if wrapping and holds_mask(*player_spaces(task), wrapping.mask_key)
        else task
    )


def with_masks(env: gym.Env, mask_key: str) -> gym.Env:
    return MaskedActions(env, mask_key) if choice_counts(player_spaces(env)[1]) else env


class _Unobserved(gym.ObservationWrapper):
    """For a player that reads no observation, on a task whose observations a VecEnv cannot hold."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.Discrete(1)

    def observation(self, observation: Any) -> int:
        return 0


def _named(entries: Sequence[Entry]) -> list[tuple[str, dict[str, Any]]]:
    each = ({entry: None} if isinstance(entry, str) else entry for entry in entries)
    return [(name, keywords or {}) for entry in each for name, keywords in entry.items()]


def _wrapped(env: Any, entries: Sequence[Entry], base: type, home: str, task: str) -> Any:
    for wrapper, keywords in _named(entries):
        if wrapper.endswith(("NormalizeObservation", "NormalizeReward", "VecNormalize")):
            raise InputError(f"The statistics of {wrapper} would not be saved with the policy. Use algo.normalize.")
        lead = f"The wrapper {wrapper} does not fit {task}: "
        with as_input_error(TypeError, ValueError, AssertionError, AttributeError, gym.error.Error, lead=lead):
            env = import_class(wrapper, base, [home])(env, **keywords)
    return env


def _suits_sb3(observation_space: spaces.Space) -> bool:
    return all(isinstance(part, _SB3_SPACES) for part in members(observation_space).values())


def _check_spaces(env: gym.Env, name: str) -> None:
    observations, actions = env.observation_space, env.action_space
    if not _suits_sb3(observations):
        if observations.is_np_flattenable:
            cure = "Flatten them: --set algo.env_wrapper=gymnasium.wrappers.FlattenObservation"
        else:
            cure = (
                "A Sequence or a Graph has no fixed size. In algo.env_wrapper, drop it with "
                "gymnasium.wrappers.FilterObservation, or pad it with a gymnasium.ObservationWrapper of your own."
            )
        raise InputError(f"SB3 cannot learn from the observations of {name}, {str(observations)[:300]}. {cure}")
    is_unbounded = isinstance(actions, spaces.Box) and not np.isfinite([actions.low, actions.high]).all()
    if is_unbounded or not isinstance(actions, _SB3_SPACES):
        if actions.is_np_flattenable and not isinstance(actions, spaces.Text):
            cure = "Make them flat and bounded: --set algo.env_wrapper=manege.FlattenAction"
        else:
            cure = "In algo.env_wrapper, name a gymnasium.ActionWrapper of your own that takes a Box or a Discrete."
        raise InputError(f"SB3 cannot choose the actions of {name}, {str(actions)[:300]}. {cure}")
