"""Which of a trained expert's `env.*` keys shape its observations, in a task that does not declare them.

The expert keeps such keys, in a second copy of the task that gets the learner's actions. That copy must stay in the
learner's state, or the labels are for another state. Equal rewards and endings do not prove that it does: a change of
the physics may touch neither. So the task is played with each value of a key, and its attributes are compared too.
"""

from collections.abc import Callable, Collection
from contextlib import closing
from copy import deepcopy
from enum import Enum
from numbers import Number
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import data_equivalence

from ...envs.spec import Keys, TaskSpec
from ..common.errors import InputError
from ..common.seeds import preserved_rng_state

COMPARED_STEPS = 200
MAX_DEPTH = 6  # of the lists and dicts in an attribute


class _Trace(NamedTuple):
    """What an environment gave for random actions. The seeds are always the same."""

    observation_space: gym.Space
    action_space: gym.Space
    observations: list[Any]
    outcomes: list[tuple[Any, bool, bool]]  # rewards and endings
    state: dict[str, list[Any]] | None  # each attribute that changed, at each step; None if one cannot be read


def with_values_of(keys: Keys, other: Keys, names: Collection[str]) -> dict[str, Any]:
    """Return `keys` with these taken from `other`. One that `other` lacks is left to the task's default."""
    return {key: value for key, value in keys.items() if key not in names} | {k: other[k] for k in names if k in other}


def shapes_observations(
    key: str, learners: Keys, experts: Keys, task: TaskSpec, make: Callable[[Keys], gym.Env]
) -> bool | None:
    """True if the key changes only what is observed, and False if the expert can do with the learner's observations.

    None means that the two cannot be told apart.
    """
    ours = _play(make, learners, task)
    try:
        theirs = _play(make, with_values_of(learners, experts, [key]), task)
    except InputError:  # this value goes only with others of the expert's
        return None
    if ours.action_space != theirs.action_space:  # this is refused later, unless a wrapper makes up for it
        return False
    is_same_space = ours.observation_space == theirs.observation_space
    if is_same_space and data_equivalence(ours.observations, theirs.observations):
        return False
    is_same_state = bool(ours.state) and ours.state == theirs.state
    if ours.outcomes == theirs.outcomes:
        return True if is_same_state else None
    return False if is_same_space and not is_same_state else None


def _play(make: Callable[[Keys], gym.Env], keys: Keys, task: TaskSpec) -> _Trace:
    with preserved_rng_state(0), closing(make(keys)) as env:
        space, legal_key, outcomes = deepcopy(env.action_space), task.legal_actions_key, []
        space.seed(0)
        observations, snapshots = [deepcopy(env.reset(seed=0)[0])], [_snapshot(env)]
        for step in range(COMPARED_STEPS):
            action = observations[-1][legal_key][0] if legal_key else space.sample()
            observation, reward, terminated, truncated, _ = env.step(action)
            observations.append(deepcopy(observation))
            outcomes.append((np.asarray(reward).tolist(), terminated, truncated))
            snapshots.append(_snapshot(env))
            if terminated or truncated:
                observations.append(deepcopy(env.reset(seed=step + 1)[0]))
        return _Trace(env.observation_space, env.action_space, observations, outcomes, _changes(snapshots))


def _changes(snapshots: list[Any]) -> dict[str, list[Any]] | None:
    """Attributes that never change are left out, since they hold the keys themselves."""
    if None in snapshots:
        return None
    series = {name: [each.get(name) for each in snapshots] for name in set().union(*snapshots)}
    return {name: values for name, values in series.items() if values.count(values[0]) < len(values)}


def _snapshot(env: gym.Env) -> dict[str, Any] | None:
    """The task's attributes, or None if one is no plain data: a simulator's handle may hide any state."""
    try:
        return {name: _comparable(value) for name, value in vars(env.unwrapped).items()}
    except TypeError:
        return None


def _comparable(value: Any, depth: int = 0) -> Any:
    if value is None or isinstance(value, Number | np.generic | str | bytes | Enum):
        return repr(value)  # as text, NaN equals itself
    if isinstance(value, np.ndarray) and value.dtype != object:
        return value.shape, hash(value.tobytes())
    if isinstance(value, gym.Space | EnvSpec | FunctionType | MethodType):
        return None
    if isinstance(value, np.random.Generator):
        return _comparable(value.bit_generator.state)
    if isinstance(value, dict | list | tuple) and depth < MAX_DEPTH:
        return [_comparable(item, depth + 1) for item in (value.items() if isinstance(value, dict) else value)]
    raise TypeError(type(value))
