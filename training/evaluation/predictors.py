"""Objects with SB3's `predict` that are not trained policies: the two baselines, and the opponent's adapter."""

import copy
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...wrappers.masks import by_dimension
from ..common.errors import InputError


class Predictor(Protocol):
    def predict(
        self, observation: Any, state: Any = None, episode_start: np.ndarray | None = None, deterministic: bool = False
    ) -> tuple[np.ndarray, Any]: ...


class Expert:
    """The task's scripted expert. It calls each environment's `expert_action()`."""

    def __init__(self, venv: VecEnv, name: str) -> None:
        if not venv.has_attr("expert_action"):
            raise InputError(
                f"{name} has no built-in expert. Train a policy with RL, record it with "
                "'evaluate.py RUN --record DIR', and learn from that with --demos DIR."
            )
        if venv.has_attr("expert_fault") and (fault := venv.get_attr("expert_fault", [0])[0]):
            raise InputError(fault)
        self.venv = venv

    def predict(self, *_: Any, **__: Any) -> tuple[np.ndarray, None]:
        return _batch(self.venv.env_method("expert_action")), None


class RandomPolicy:
    """Samples uniformly from the legal actions.

    :param legal_key: the part of the observation that lists them, in a task with too many actions for a mask.
    """

    uses_masks = True

    def __init__(self, venv: VecEnv, seed: int, legal_key: str | None = None) -> None:
        self.n_envs, self.legal_key = venv.num_envs, legal_key
        self.space: Any = copy.deepcopy(venv.action_space)
        self.space.seed(seed)

    def predict(
        self, observation: Any = None, *_: Any, action_masks: np.ndarray | bool = True, **__: Any
    ) -> tuple[np.ndarray, None]:
        space = self.space
        if self.legal_key is not None:
            legal = observation[self.legal_key]
            return legal[np.arange(len(legal)), space.np_random.integers((legal >= 0).sum(axis=1))], None
        if not isinstance(action_masks, np.ndarray):
            return _batch([space.sample() for _ in range(self.n_envs)]), None
        priorities = np.where(action_masks, space.np_random.random(action_masks.shape), -1.0)
        choices = np.stack([part.argmax(axis=1) for part in by_dimension(priorities, space)], axis=1)
        return (choices.reshape(self.n_envs, *space.shape) + getattr(space, "start", 0)).astype(space.dtype), None


def _batch(actions: list[Any]) -> np.ndarray:
    """Stack actions. Those of a Dict or Tuple space become an array of objects."""
    if isinstance(actions[0], dict | tuple):
        return np.fromiter(actions, object, len(actions))
    return np.array(actions)


class OpponentPolicy:
    """Plays the other seat of a two-policy game with any predictor, and keeps its recurrent state."""

    def __init__(self, policy: Any, deterministic: bool, masks: Callable[[], np.ndarray | None] = lambda: None) -> None:
        self.policy, self.deterministic, self.masks = policy, deterministic, masks
        self.state: Any = None

    def __call__(self, observations: Any, are_new: np.ndarray, is_moving: np.ndarray | None = None) -> np.ndarray:
        starts_game = are_new.all() if is_moving is None else are_new.any()
        if isinstance(self.policy, RandomPolicy) and starts_game:  # `play_episodes` has seeded np.random
            self.policy.space.seed(np.random.randint(2**31 - 1))
        masks, options = self.masks(), {}
        if getattr(self.policy, "uses_masks", False):
            options = {"action_masks": True if masks is None else masks}
        actions, state = self.policy.predict(observations, self.state, are_new, self.deterministic, **options)
        if is_moving is not None and state is not None:  # advance the state only where it is this seat's turn
            before = self.state or [0] * len(state)
            state = tuple(np.where(is_moving[:, None], new, old) for new, old in zip(state, before))
        self.state = state
        return actions
