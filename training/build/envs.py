"""One Gymnasium environment as a policy meets it: the task, the policy's own wrappers, and its masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnvWrapper

from ...agents.common.spaces import members
from ...envs.spec import Keys, MakesBatch, TaskSpec
from ...wrappers.batch_env import BatchEnv
from ...wrappers.masks import DEFAULT_MASK_KEY, MaskedActions, choice_counts, player_spaces
from ...wrappers.task_score import TaskScore
from ...wrappers.vec.vec_wrapped import VecWrapped
from ..common.errors import InputError, as_input_error
from ..common.plugins import import_class, require_extra
from ..config.checking import check
from ..config.run import class_entries
from ..registry import find_task

Entry = str | Mapping[str, Any]  # module.Class, or {module.Class: keywords}
_GYMNASIUM_HOME = "gymnasium.wrappers"
_KEEP_THE_STEPS = gym.ObservationWrapper | gym.ActionWrapper | gym.RewardWrapper
_SB3_SPACES = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


@dataclass(frozen=True)
class WrapperConfig:
    """What a policy brings to a task. It is false if that is no wrapper, so that a batch simulator can serve."""

    env_wrappers: Sequence[Entry] = ()
    vec_env_wrappers: Sequence[Entry] = ()
    mask_key: str = DEFAULT_MASK_KEY
    # Who reads the observations. The expert and random actions read none, and a user's own script may take any space.
    reader: Literal["network", "script", "nobody"] = field(default="network", kw_only=True)

    @classmethod
    def of(cls, plan: Any) -> "WrapperConfig":
        algo = plan.settings.algo if hasattr(plan, "settings") else plan
        mask_key = algo.get("mask_key") or algo["policy_kwargs"].get("mask_key") or DEFAULT_MASK_KEY
        return cls(algo["env_wrapper"], algo.get("vec_env_wrapper", []), mask_key)

    def __bool__(self) -> bool:
        return bool(self.env_wrappers or self.vec_env_wrappers)

    @property
    def time_limits(self) -> list[dict[str, Any]]:
        """Each TimeLimit, and the wrappers beneath it that may change what it counts, as a frame skip does.

        They decide how much of the task is played, so they belong to the world and not to one policy.
        """
        if not any(name.endswith("TimeLimit") for name, _ in class_entries(self.env_wrappers)):
            return []
        found: list[dict[str, Any]] = []
        n_counted = 0
        for name, keywords in class_entries(self.env_wrappers):
            kind = import_class(name, gym.Wrapper, [_GYMNASIUM_HOME])
            if not issubclass(kind, _KEEP_THE_STEPS):
                found.append({f"{kind.__module__}.{kind.__name__}": keywords})
            if issubclass(kind, gym.wrappers.TimeLimit):
                n_counted = len(found)
        return found[:n_counted]

    def around(self, env: gym.Env, name: str) -> gym.Env:
        """`name` is the task's, for messages."""
        env = _wrapped(env, self.env_wrappers, gym.Wrapper, _GYMNASIUM_HOME, name)
        if not self.vec_env_wrappers:
            return env
        home = "stable_baselines3.common.vec_env"
        return VecWrapped(env, lambda venv: _wrapped(venv, self.vec_env_wrappers, VecEnvWrapper, home, name))


def make_env(name: str, **keys: Any) -> gym.Env:
    """Make a `gymnasium.Env` of a task. The keywords are the `env.*` keys, and `render_mode`."""
    return make_task_env(find_task(name), keys)


def make_task_env(task: TaskSpec, keys: Keys) -> gym.Env:
    """The task alone, with no wrappers. `keys` may include `render_mode`."""
    settings, mode = task_settings(task, keys), keys.get("render_mode")
    if task.settings_class is not None and mode not in (None, "rgb_array"):
        raise InputError(f"There is no render mode {mode!r}. Use 'rgb_array'.")
    if isinstance(task, MakesBatch):
        with as_input_error(ValueError):
            return BatchEnv(task.make_batch(settings, 1), mode)
    lead = "" if task.settings_class else f"{task.name} cannot be made with the env.* keys {dict(keys)}: "
    if lead and "server" in keys:
        lead = f"{task.name} does not run on servers. {lead}"
    with as_input_error(gym.error.Error, ImportError, TypeError, ValueError, KeyError, AssertionError, lead=lead):
        return task.make_env(settings, mode)


def task_settings(task: TaskSpec, keys: Keys) -> Any:
    """What the task's `make_*` hooks take, once the packages that they need are known to be installed."""
    keys = {**task.keys_in_name, **{key: value for key, value in keys.items() if key != "render_mode"}}
    settings = keys if task.settings_class is None else check(task.settings_class, keys, "env")
    if extra := task.required_extra(dict(settings)):
        require_extra(*extra, f"--env {task.name}, in {task.describe_simulator(dict(settings))},")
    return settings


def build_env(task: TaskSpec, keys: Keys, wrapping: WrapperConfig) -> gym.Env:
    """For a VecEnv of ours: its infos have the task's own score, and no masked action reaches the task."""
    env, name = make_task_env(task, keys), task.name
    if wrapping:
        env = TaskScore(with_masks(env, wrapping.mask_key), partial(wrapping.around, name=name))
        env.expert_fault = _expert_fault(env)
    env = with_masks(env, wrapping.mask_key)
    if wrapping.reader == "nobody" and not _suits_sb3(env.observation_space):
        return _Unobserved(env)
    if wrapping.reader == "network":
        _check_spaces(env, name)
    return env


def with_masks(env: gym.Env, mask_key: str) -> gym.Env:
    """A task with wrappers gets this twice. Beneath them, it finds a mask that they may flatten out of sight."""
    return MaskedActions(env, mask_key) if choice_counts(player_spaces(env)[1]) else env


def _expert_fault(layer: Any) -> str:
    """Why the actions of the task's expert would mean something else to these wrappers; empty if they would not."""
    while isinstance(layer, gym.Wrapper) and not hasattr(type(layer), "expert_action"):
        changes_actions = isinstance(layer, gym.ActionWrapper) or layer.action_space != layer.env.action_space
        if changes_actions and not isinstance(layer, TaskScore | gym.wrappers.ClipAction):
            name = type(layer).__name__
            return (
                f"{name} changes the actions, so those of the task's expert do not fit it. Remove it from "
                "algo.env_wrapper, give it an expert_action() of its own, or pass --demos."
            )
        layer = layer.env
    return ""


class _Unobserved(gym.ObservationWrapper):
    """For a player that reads no observation, on a task whose observations a VecEnv cannot hold."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.Discrete(1)

    def observation(self, observation: Any) -> int:
        return 0


def _wrapped(env: Any, entries: Sequence[Entry], base: type, home: str, task: str) -> Any:
    for wrapper, keywords in class_entries(entries):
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
            cure = "To train, flatten them: --set algo.env_wrapper=gymnasium.wrappers.FlattenObservation"
        else:
            cure = (
                "A Sequence or a Graph has no fixed size. In algo.env_wrapper, drop it with "
                "gymnasium.wrappers.FilterObservation, or pad it with a gymnasium.ObservationWrapper of your own."
            )
        raise InputError(f"SB3 cannot learn from the observations of {name}, {str(observations)[:300]}. {cure}")
    is_unbounded = isinstance(actions, spaces.Box) and not np.isfinite([actions.low, actions.high]).all()
    if is_unbounded or not isinstance(actions, _SB3_SPACES):
        if actions.is_np_flattenable and not isinstance(actions, spaces.Text):
            cure = "To train, make them flat and bounded: --set algo.env_wrapper=manege.FlattenAction"
        else:
            cure = "In algo.env_wrapper, name a gymnasium.ActionWrapper of your own that takes a Box or a Discrete."
        raise InputError(f"SB3 cannot choose the actions of {name}, {str(actions)[:300]}. {cure}")
