"""Mapping an environment's spaces to ones that SB3's networks accept: discrete values from 0, and flat shapes."""

from collections import OrderedDict
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, unwrap_vec_wrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from .spaces import as_parts, from_parts, members


class SpaceMap:
    """Converts one value or a batch. Most spaces need no change, and then values pass through."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        parts = members(observation_space)
        self.task_actions: Any = action_space
        self.mapped_parts: dict[str, Any] = {key: part for key, part in parts.items() if _needs_mapping(part)}
        parts |= {key: _mapped_space(part) for key, part in self.mapped_parts.items()}
        self.observation_space = parts[""] if "" in parts else spaces.Dict(OrderedDict(parts))
        self.action_space = _model_action_space(action_space)
        self.maps_actions = self.action_space is not action_space

    def observations(self, task_observations: Any) -> Any:
        if not self.mapped_parts:
            return task_observations
        parts = dict(as_parts(task_observations))
        for key in self.mapped_parts.keys() & parts.keys():
            parts[key] = _mapped_values(parts[key], self.mapped_parts[key])
        return from_parts(parts)

    def actions_for_model(self, task_actions: Any) -> Any:
        if not self.maps_actions:
            return task_actions
        return _mapped_values(task_actions, self.task_actions).astype(self.action_space.dtype)

    def actions_for_task(self, model_actions: Any) -> Any:
        if not self.maps_actions:
            return model_actions
        space = self.task_actions
        actions = np.asarray(model_actions) if space.dtype.kind == "f" else np.rint(model_actions)
        batch_shape = actions.shape[: actions.ndim - len(self.action_space.shape or ())]
        return np.asarray(actions.reshape(batch_shape + space.shape) + getattr(space, "start", 0), space.dtype)


class VecModelSpaces(VecEnvWrapper):
    def __init__(self, venv: VecEnv) -> None:
        self.space_map = SpaceMap(venv.observation_space, venv.action_space)
        super().__init__(venv, self.space_map.observation_space, self.space_map.action_space)

    def reset(self) -> VecEnvObs:
        return self.space_map.observations(self.venv.reset())

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self.space_map.actions_for_task(actions))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for info in infos:
            if "terminal_observation" in info:
                info["terminal_observation"] = self.space_map.observations(info["terminal_observation"])
        return self.space_map.observations(observations), rewards, dones, infos


def with_model_spaces(venv: VecEnv) -> VecEnv:
    space_map = SpaceMap(venv.observation_space, venv.action_space)
    return VecModelSpaces(venv) if space_map.mapped_parts or space_map.maps_actions else venv


def space_map_of(model: Any) -> SpaceMap | None:
    """The map between a model and its environment, or None if there is none."""
    wrapper: Any = None if model.env is None else unwrap_vec_wrapper(model.env, VecModelSpaces)
    return None if wrapper is None else wrapper.space_map


def _needs_mapping(space: Any) -> bool:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return bool(np.any(space.start)) or len(space.shape or ()) > 1
    return isinstance(space, spaces.Box) and space.shape == ()


def _mapped_space(space: Any) -> spaces.Space:
    if isinstance(space, spaces.Box):
        return spaces.Box(space.low[None], space.high[None], dtype=space.dtype.type)
    if isinstance(space, spaces.Discrete):
        return spaces.Discrete(int(space.n))
    return spaces.MultiDiscrete(space.nvec.ravel())


def _model_action_space(space: Any) -> spaces.Space:
    if isinstance(space, spaces.MultiBinary):
        return space if isinstance(space.n, int) else spaces.MultiBinary(int(np.prod(space.shape)))
    if isinstance(space, spaces.Box) and space.dtype.kind != "f":
        return spaces.Box(space.low.ravel().astype(np.float32), space.high.ravel().astype(np.float32))
    is_narrow = isinstance(space, spaces.Discrete | spaces.MultiDiscrete) and space.dtype != np.int64
    return _mapped_space(space) if is_narrow or _needs_mapping(space) else space


def _mapped_values(values: Any, space: Any) -> np.ndarray:
    """Subtract `start`, and flatten (..., *space.shape) to (..., n). A Discrete value stays a scalar."""
    values = np.asarray(values) if isinstance(space, spaces.Box) else np.asarray(values, np.int64)
    values = np.asarray(values - getattr(space, "start", 0))
    if isinstance(space, spaces.Discrete):
        return values
    return values.reshape(*values.shape[: values.ndim - len(space.shape)], -1)
