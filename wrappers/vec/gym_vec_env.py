"""A DummyVecEnv that can save and restore the state of its Gymnasium environments."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from ..flatten_action import FlattenAction
from ..masks import MaskedActions
from ..task_score import TASK_CONTINUES, TaskRecorder, TaskScore
from .kinds import NextKinds, kind_options

# Matches the start of the names of Gymnasium's wrappers that hold no state on which learning depends.
_STATELESS = re.compile(
    "OrderEnforcing|PassiveEnvChecker|RecordEpisodeStatistics|Clip|Rescale|Flatten|Filter|Gray|Resize|Reshape|Dtype"
    "|Transform"
)


class GymVecEnv(DummyVecEnv):
    """Saves each environment and each of its wrappers through their `state_dict` and `load_state_dict`.

    A wrapper whose class sets `saves_inner_state` saves the state of everything inside it.
    """

    next_kinds: NextKinds = ()  # the kind of episode that each automatic reset asks for
    run_in_threads: Callable[[Callable[[Any], None], np.ndarray], None] | None = None  # such as a `Splitter`'s `run`

    def step_wait(self) -> VecEnvStepReturn:
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        waiting = iter(range(self.num_envs))

        def step_waiting(_: Any) -> None:  # steps differ in length, so each thread takes the next one when it is free
            for index in waiting:
                infos[index] = self._step_one(index)

        if self.run_in_threads is None:
            step_waiting(None)
        else:
            self.run_in_threads(step_waiting, np.arange(self.num_envs))
        return self._obs_from_buf(), self.buf_rews.copy(), self.buf_dones.copy(), infos

    def _step_one(self, index: int) -> dict[str, Any]:
        """As in SB3, but the final observation and info are copied before the reset, which may reuse their arrays."""
        env = self.envs[index]
        observation, self.buf_rews[index], terminated, truncated, info = env.step(self.actions[index])
        info = (deepcopy(info) if info else {}) | {"TimeLimit.truncated": truncated and not terminated}
        self.buf_dones[index] = terminated or truncated
        if terminated or truncated:
            info["terminal_observation"] = deepcopy(observation)
            if vars(env).get("draws_terminal_frame"):  # after the reset, `render` shows the next episode
                info["terminal_frame"] = deepcopy(env.render())
            options = kind_options(self.next_kinds, index)
            observation, self.reset_infos[index] = env.reset(options=options) if options else env.reset()
            if TASK_CONTINUES in self.reset_infos[index]:
                info[TASK_CONTINUES] = True
        self._save_obs(index, observation)
        return info

    def state_dict(self) -> dict[str, Any] | None:
        """None if the simulator, or a wrapper that may have state, cannot save itself."""
        if not all(can_save(layer) for env in self.envs for layer in layers(env)):
            return None
        states = [[_layer_state(layer) for layer in layers(env)] for env in self.envs]
        # The last layer is the simulator. A simulator in another process has `state_dict`, but returns None.
        return None if any(saved[-1] is None for saved in states) else {"envs": states}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for env, saved_layers in zip(self.envs, state["envs"]):
            # Checkpoints of release 0.1 hold no entries for the mask and score wrappers.
            is_old, states = len(saved_layers) < len(list(layers(env))), iter(saved_layers)
            for layer in layers(env):
                is_missing = is_old and isinstance(layer, MaskedActions | TaskRecorder | TaskScore)
                saved: Any = {} if is_missing else next(states)
                if isinstance(layer, TimeLimit):
                    layer._elapsed_steps = saved  # TimeLimit has no public way to read or set its count
                elif saved is not None:
                    layer.load_state_dict(saved)


def layers(env: Any) -> Iterator[Any]:
    """Yield the wrappers from the outside in, ending with the environment or a wrapper that saves its inner state."""
    while isinstance(env, gym.Wrapper) and not getattr(type(env), "saves_inner_state", False):
        yield env
        env = env.env
    yield env


def can_save(layer: Any) -> bool:
    kind = type(layer)
    is_stateless = kind.__module__.startswith("gymnasium.wrappers") and bool(_STATELESS.match(kind.__name__))
    return is_stateless or isinstance(layer, TimeLimit | FlattenAction) or hasattr(kind, "state_dict")


def _layer_state(layer: Any) -> Any:
    if isinstance(layer, TimeLimit):
        return layer._elapsed_steps
    # Look on the class, because Gymnasium 0.29's wrappers forward unknown attributes inwards.
    return layer.state_dict() if hasattr(type(layer), "state_dict") else None
