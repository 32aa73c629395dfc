"""Export as an SB3 `.zip`. That format holds pickles, so manege reads it back only with --trust."""

import copy
import copyreg
import inspect
import io
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cloudpickle
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm

from ....agents.common.internals import forget_pickled_classes
from ....agents.common.model_spaces import SpaceMap, space_map_of
from ....envs.common.recompiling import COMPILED_FUNCTION, reduce_compiled
from ....wrappers.masks import checked_masks, choice_counts, has_action_masks, next_legal
from ...common.plugins import import_class
from ...common.seeds import preserved_rng_state
from ...registry import PACKAGE
from ..policy import Policy


def write_zip(policy: Policy, file: io.BytesIO) -> None:
    model: Any = copy.copy(policy.model)
    if export_class := policy.plan.algorithm.export_class:
        with preserved_rng_state(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            kind: Any = import_class(export_class, BaseAlgorithm)
            options = {"policy_kwargs": model.policy_kwargs, "use_sde": model.use_sde, "device": "cpu"}
            options |= {"buffer_size": 2} if hasattr(model, "replay_buffer") else {"n_steps": 64}
            accepted = inspect.signature(kind).parameters
            model = kind(model.policy_class, model.env, **{key: options[key] for key in options if key in accepted})
        model.policy.load_state_dict(policy.model.policy.state_dict())
        model.num_timesteps = policy.model.num_timesteps
        if not issubclass(model.policy_class, tuple(kind.policy_aliases.values())):
            model.policy_class = _naming_loader(model.policy_class, export_class)
            # That class cannot train such a policy, so the file need not carry the code of an optimiser.
            model.policy_kwargs = {key: value for key, value in model.policy_kwargs.items() if "optimizer" not in key}
    _drop_buffers(model, policy.plan.algo)
    if moments := policy.observation_moments():
        model.policy_class = _normalising(model.policy_class, moments)
    if space_map := space_map_of(policy.model):
        model.policy_class = _in_task_spaces(model.policy_class, space_map)
    if policy.mask_part is not None or has_action_masks(policy.model.env):
        model.policy_class = _masking(model.policy_class, policy)

    with _pickled_by_value():
        model.save(file)


@contextmanager
def _pickled_by_value() -> Iterator[None]:
    """Pickle manege's code itself, and not its names, so that loading does not import manege."""
    reducers: dict[type, Any] = {type(cache(int)): _reduce_cached, COMPILED_FUNCTION: reduce_compiled}
    cloudpickle.register_pickle_by_value(sys.modules[PACKAGE])
    for kind, reducer in reducers.items():  # cloudpickle would refer to these kinds of function by their modules
        copyreg.pickle(kind, reducer)
    try:
        yield
    finally:
        for kind in reducers:
            del copyreg.dispatch_table[kind]
        cloudpickle.unregister_pickle_by_value(sys.modules[PACKAGE])
        forget_pickled_classes(PACKAGE)


def _reduce_cached(function: Any) -> Any:
    is_ours = function.__module__.partition(".")[0] == PACKAGE
    return (cache, (function.__wrapped__,)) if is_ours else function.__reduce__()


def _naming_loader(policy_class: Any, export_class: str) -> type:
    """Return a subclass that names the algorithm which loads it. A zip says only what its policy's class is."""

    class ForeignPolicy(policy_class):
        loaded_by = export_class

    return ForeignPolicy


def _drop_buffers(model: Any, algo: Any) -> None:
    """Go back to SB3's default buffers. Others may need an environment, or the user's module, to load."""
    if hasattr(model, "replay_buffer_class"):
        model.replay_buffer_class, model.replay_buffer_kwargs, model.optimize_memory_usage = None, {}, False
        model.buffer_size = getattr(algo, "buffer_size", model.buffer_size)  # `load_policy` shrank it
    if hasattr(model, "rollout_buffer_class"):
        model.rollout_buffer_class, model.rollout_buffer_kwargs = None, {}


def _normalising(policy_class: Any, moments: dict[str, tuple[np.ndarray, np.ndarray, float]]) -> type:
    """Return a subclass that normalises observations itself, since SB3 keeps VecNormalize out of the zip."""
    as_lists = {key: (mean.tolist(), deviation.tolist(), clip) for key, (mean, deviation, clip) in moments.items()}

    class NormalisingPolicy(policy_class):
        normalises_itself = True

        def obs_to_tensor(self, observation: Any) -> Any:
            parts = dict(observation) if isinstance(observation, dict) else {"": observation}
            for key, (mean, deviation, clip) in as_lists.items():
                parts[key] = np.clip((np.asarray(parts[key]) - mean) / deviation, -clip, clip).astype(np.float32)
            return super().obs_to_tensor(parts.get("", parts))

    return NormalisingPolicy


def _in_task_spaces(policy_class: Any, space_map: SpaceMap) -> type:
    """Return a subclass whose `predict` works in the task's spaces. The network's are flat and zero-based."""

    class TaskSpacesPolicy(policy_class):
        takes_task_spaces = True

        def predict(self, observation: Any, *args: Any, **keywords: Any) -> Any:
            actions, state = super().predict(space_map.observations(observation), *args, **keywords)
            return space_map.actions_for_task(actions), state

    return TaskSpacesPolicy


def _masking(policy_class: Any, policy: Policy) -> type:
    """Return a subclass that passes masks to a network that accepts them, and otherwise replaces masked actions."""
    # The class is pickled with its closure, so it must not refer to `policy`.
    accepts_masks, action_space, mask_part = policy.accepts_masks, policy.action_space, policy.mask_part
    n_flags = sum(choice_counts(action_space))
    mask_is_flat = mask_part is None or policy.observation_space[mask_part].shape == (n_flags,)  # type: ignore[index]

    class MaskingPolicy(policy_class):
        def predict(self, observation: Any, *args: Any, action_masks: Any = None, **keywords: Any) -> Any:
            if action_masks is None and mask_part is not None:
                part = np.asarray(observation[mask_part])  # of stacked frames, the newest is last
                action_masks = part[..., -n_flags:] if mask_is_flat else part.reshape(-1, n_flags)
            if accepts_masks:
                return super().predict(observation, *args, action_masks=action_masks, **keywords)
            actions, state = super().predict(observation, *args, **keywords)
            if action_masks is not None:
                flags = checked_masks(action_masks, action_space, np.size(action_masks) // n_flags)
                actions = next_legal(np.asarray(actions), flags, action_space)
            return actions, state

    return MaskingPolicy
