"""Action masks: one way to ask for them, however a task gives them, and no masked action reaches the task.

A mask has a flag for each action, true where it is legal. For `MultiDiscrete` actions the flags of each dimension
follow each other, and a `MultiBinary` dimension has two. This is sb3-contrib's layout.
"""

import copy
import itertools
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

USUAL_MASK_KEY = "action_mask"  # in an observation, as PettingZoo has it, or in `info`, as Gymnasium has

_clock = itertools.count()


class MaskError(ValueError):
    """The message gives the cause and the cure."""


def choice_counts(space: spaces.Space) -> list[int]:
    """The number of choices in each dimension of an action space; empty if the space cannot be masked."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    return [2] * int(np.prod(space.shape)) if isinstance(space, spaces.MultiBinary) else []


def checked_masks(masks: Any, space: spaces.Space, n_rows: int) -> np.ndarray:
    """As bool (n_rows, flags)."""
    counts = choice_counts(space)
    if isinstance(masks, tuple) and np.ndim(masks[0]):  # Gymnasium's form: an array for each dimension
        masks = np.concatenate([np.ravel(part) for part in masks])
    flags = np.asarray(masks) != 0
    if flags.size != n_rows * sum(counts):
        raise MaskError(
            f"An action mask has shape {flags.shape}, but {space} needs {sum(counts)} flags for each player. "
            "Give one flag for each action. A wrapper that changes the actions needs an action_masks() of its own."
        )
    flags = flags.reshape(n_rows, -1)
    if not np.logical_or.reduceat(flags, np.cumsum([0, *counts[:-1]]), axis=1).all():
        raise MaskError("An action mask allows no action. Always allow one, such as waiting.")
    return flags


def by_dimension(masks: np.ndarray, space: spaces.Space) -> list[np.ndarray]:
    """Split (n, flags) into an (n, choices) array for each dimension of the actions."""
    return np.split(masks, np.cumsum(choice_counts(space))[:-1], axis=1)


def next_legal(actions: np.ndarray, masks: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Each masked choice becomes the next legal one, counting upwards and wrapping round. `masks` is (n, flags).

    The rule has no randomness and no state, so a network that cannot see masks meets the same one in training and
    afterwards. A value outside the space stays as it is: in a game in turns, -1 means waiting.
    """
    start = np.ravel(getattr(space, "start", 0))
    choices = actions.reshape(len(masks), -1).astype(np.int64) - start
    for chosen, flags in zip(choices.T, by_dimension(masks, space)):
        count = flags.shape[1]
        from_chosen = np.take_along_axis(flags, (chosen[:, None] + np.arange(count)) % count, axis=1)
        is_inside = (chosen >= 0) & (chosen < count)
        chosen[is_inside] = ((chosen + from_chosen.argmax(axis=1)) % count)[is_inside]
    return (choices + start).reshape(actions.shape).astype(actions.dtype)


def holds_mask(observation_space: spaces.Space, action_space: spaces.Space, key: str) -> bool:
    """Whether this part of the observation has a flag for each action."""
    part = observation_space.spaces.get(key) if isinstance(observation_space, spaces.Dict) else None
    is_array = isinstance(part, spaces.Box | spaces.MultiBinary | spaces.MultiDiscrete)
    return is_array and bool(np.prod(part.shape) == sum(choice_counts(action_space)))  # type: ignore[union-attr,arg-type]


def gives_masks(venv: VecEnv) -> bool:
    """A task that gives its masks in `info` is known to do so only after its first reset."""
    return bool(choice_counts(venv.action_space)) and venv.has_attr("action_masks")


def current_masks(venv: VecEnv) -> np.ndarray:
    """Bool (n_envs, flags)."""
    return checked_masks(np.stack(venv.env_method("action_masks")), venv.action_space, venv.num_envs)


def player_spaces(env: gym.Env) -> tuple[spaces.Space, spaces.Space]:
    """The observation and action space of one player, also in a game where two seats act at once."""
    return _attribute(env, "seat_spaces") or (env.observation_space, env.action_space)


class MaskedActions(gym.Wrapper):
    """Offers `action_masks()` if the task has a mask, and replaces any masked action by `next_legal`.

    The mask comes from the observation's part `key`, or else the task's `action_masks()`, or else
    `info["action_mask"]`. In a game where two seats act at once, it has a first axis for the seats.
    If a wrapper between two of these changes the action space, the inner one's masks hold but stay out of sight.
    """

    def __init__(self, env: gym.Env, key: str = USUAL_MASK_KEY) -> None:
        super().__init__(env)
        observations, self._player_actions = player_spaces(env)
        self._n_players = 2 if _attribute(env, "seat_spaces") else 1
        self._key = key if holds_mask(observations, self._player_actions, key) else None
        self._ask_task = None if self._key else _attribute(env, "action_masks")
        inner = _masking_layer(env)
        self._has_other_actions = inner is not None and inner._player_actions != self._player_actions
        if self._has_other_actions and getattr(self._ask_task, "__self__", None) is inner:
            self._ask_task = None
        self._given: Any = None  # the mask that came with the last observation or info
        self.last_observation: Any = None
        self.observed_at = -1  # orders the environments of a process by when they last stepped
        if self._key or self._ask_task:
            self.action_masks = self._action_masks

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[Any, dict]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._note(observation, info)
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict]:
        if self.has_masks:
            legal = next_legal(np.asarray(action), self.current(), self._player_actions)
            action = action if np.array_equal(legal, action) else legal[()]
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._note(observation, info)
        return observation, reward, terminated, truncated, info

    def get_wrapper_attr(self, name: str) -> Any:
        if name == "action_masks" and not self.has_masks:
            raise AttributeError(name)
        return super().get_wrapper_attr(name)

    @property
    def has_masks(self) -> bool:
        return "action_masks" in vars(self)

    def _note(self, observation: Any, info: dict) -> None:
        self.last_observation, self.observed_at = observation, next(_clock)
        if self._key:
            self._given = observation[self._key]
        else:  # a mask in `info` is for the task's own actions
            self._given = None if self._has_other_actions else info.get(USUAL_MASK_KEY)
        if self._given is not None:
            self.action_masks = self._action_masks

    def current(self) -> np.ndarray:
        """Bool (players, flags); all true where the task gives no mask."""
        given = self._ask_task() if self._ask_task else self._given
        if given is None:
            return np.ones((self._n_players, sum(choice_counts(self._player_actions))), bool)
        return checked_masks(given, self._player_actions, self._n_players)

    def _action_masks(self) -> np.ndarray:
        return self.current() if self._n_players > 1 else self.current()[0]

    def state_dict(self) -> dict[str, Any]:
        return {"mask": copy.deepcopy(self._given)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._given = state.get("mask")


def _masking_layer(env: gym.Env) -> MaskedActions | None:
    while isinstance(env, gym.Wrapper) and not isinstance(env, MaskedActions):
        env = env.env
    return env if isinstance(env, MaskedActions) else None


def _attribute(env: gym.Env, name: str) -> Any:
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None
