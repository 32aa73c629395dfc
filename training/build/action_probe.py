"""Find out, by playing, whether a wrapper changes the actions that pass through it."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

N_ACTIONS, N_REPEATS = 16, 32
TOLERANCE = 0.05  # as a share of a Box's width


class _ActionLog(gym.Wrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.logged_actions: list[np.ndarray] = []

    def __getattr__(self, name: str) -> Any:
        """Forward attributes, because the probed wrapper expects to wrap `env` directly."""
        if name.startswith("__") or name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    def step(self, action: Any) -> Any:
        self.logged_actions.append(np.array(action).ravel())
        return self.env.step(action)


def changes_actions(env: gym.Env, wrap: Callable[[gym.Env], gym.Env]) -> bool:
    """Whether some action never reaches `env` through `wrap`, however often it is repeated.

    A frame skip, sticky actions, a delay or noise let a repeated action through, so actions keep their meaning.
    """
    wrapped, space = wrap(log := _ActionLog(env)), copy.deepcopy(env.action_space)
    if wrapped.action_space != space:
        return True
    space.seed(0)
    wrapped.reset(seed=0)
    for _ in range(N_ACTIONS):
        action, arrived = space.sample(), []
        for _ in range(N_REPEATS):
            log.logged_actions.clear()  # a wrapper may also act during a reset
            _, _, terminated, truncated, _ = wrapped.step(copy.deepcopy(action))
            arrived += log.logged_actions
            if terminated or truncated:
                wrapped.reset()
            if not arrived or _is_among(np.ravel(action), np.array(arrived), space):
                break
        else:
            return True
    return False


def _is_among(action: np.ndarray, arrived: np.ndarray, space: spaces.Space) -> bool:
    """Whether each dimension of `action` is one of those in `arrived` (n, dimensions), or, in a Box, between them."""
    if not isinstance(space, spaces.Box):
        return bool((arrived == action).any(axis=0).all())
    margin = TOLERANCE * np.nan_to_num(space.high - space.low, posinf=1).ravel()
    return bool(((arrived.min(axis=0) - margin <= action) & (action <= arrived.max(axis=0) + margin)).all())
