"""Demonstrations as a model would have seen them, and the loss for copying them."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, maybe_transpose

from ..common.batches import DeviceCopy, Pairs
from ..common.model_spaces import space_map_of
from ..common.spaces import as_parts, from_parts, members
from .store import Demonstrations

_copies = WeakKeyDictionary[BaseAlgorithm, tuple[Demonstrations, DeviceCopy | None]]()  # on each model's GPU


def model_inputs(model: BaseAlgorithm, observations: Any) -> Any:
    """A batch of raw observations, transposed and normalised like those of the model's own rollouts."""
    if (space_map := space_map_of(model)) is not None:
        observations = space_map.observations(observations)
    normaliser = model.get_vec_normalize_env()
    if normaliser is not None and normaliser.norm_obs:
        observations = normaliser.normalize_obs(observations)
    parts = as_parts(observations)
    return from_parts(
        {
            key: th.as_tensor(
                maybe_transpose(parts[key], space) if is_image_space(space) else parts[key], device=model.device
            )
            for key, space in members(model.observation_space).items()
        }
    )


def model_actions(model: BaseAlgorithm, actions: np.ndarray) -> np.ndarray:
    """A batch of the task's actions, as the model gives them: its choices count from zero."""
    space_map = space_map_of(model)
    return actions if space_map is None else space_map.actions_for_model(actions)


def check_demonstrations(model: BaseAlgorithm, demonstrations: Demonstrations | None) -> None:
    if not isinstance(demonstrations, Demonstrations | None):
        raise TypeError(f"The demonstrations are a {type(demonstrations).__name__}. Pass Demonstrations(path).")
    if demonstrations is not None and model.env is not None:
        demonstrations.check_fits(model.env.unwrapped)


def expert_pairs(model: BaseAlgorithm, demonstrations: Demonstrations | None, size: int) -> Pairs:
    """Random observations with the expert's actions."""
    if demonstrations is None:
        raise ValueError(f"{type(model).__name__} has nothing to imitate. Pass demonstrations=Demonstrations(path).")

    def read(rows: th.Tensor) -> Pairs:
        steps = demonstrations.read(rows.numpy())
        actions = th.as_tensor(model_actions(model, steps.actions), device=model.device)
        return model_inputs(model, steps.observations), actions

    rows, normaliser = th.from_numpy(np.random.randint(len(demonstrations), size=size)), model.get_vec_normalize_env()
    if normaliser is not None and normaliser.norm_obs:  # whose statistics move
        return read(rows)
    if _copies.get(model, (None,))[0] is not demonstrations:
        _copies[model] = demonstrations, DeviceCopy.if_it_fits(read, len(demonstrations), model.device)
    copy = _copies[model][1]
    return read(rows) if copy is None else copy.pairs(rows)


def cloning_loss(
    model: Any, demonstrations: Demonstrations | None, size: int, spread: float | None = None
) -> th.Tensor:
    """The mean negative log-probability of a fresh batch of expert actions, under an actor-critic policy.

    With a `spread`, it is that of a Gaussian this wide around the policy's most likely action: a squared error.
    A policy that sets its own width can shrug off rare steps, such as the first of braking, by being unsure there.
    """
    observations, actions = expert_pairs(model, demonstrations, size)
    actions = actions.float().reshape(size, -1) if model.action_space.shape else actions
    distribution = model.policy.get_distribution(observations)
    if spread is None or not isinstance(model.action_space, spaces.Box):
        return -distribution.log_prob(actions).mean()
    return ((distribution.mode() - actions) / spread).square().sum(dim=1).mean() / 2
