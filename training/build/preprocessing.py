"""The VecEnv wrappers between an environment and its model: choices from zero, stacked frames, normalising."""

from collections import OrderedDict
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from ...agents.common.model_spaces import with_model_spaces
from ...agents.common.spaces import has_images, members
from ...wrappers.vec.vec_normalize import VecNormalizeScalars
from ..common.errors import InputError, as_input_error

_REFUSALS = (AssertionError, ValueError, TypeError, NotImplementedError, RuntimeError, MemoryError)


def preprocess(venv: VecEnv, plan: Any) -> VecEnv:
    algo = plan.settings.algo if hasattr(plan, "settings") else plan
    venv = with_model_spaces(venv)
    with as_input_error(
        *_REFUSALS, KeyError, lead="algo.frame_stack or algo.normalize does not suit these observations: "
    ):
        if algo.get("frame_stack", 1) > 1:
            venv = VecFrameStack(venv, algo["frame_stack"])
        if algo.get("normalize") is not None:
            options = {key: value for key, value in algo["normalize"].items() if value is not None}
            parts = members(venv.observation_space).items()
            # SB3 would transpose above the normaliser, whose raw observations a replay buffer stores.
            if any(is_image_space(part) and not is_image_space_channels_first(part) for _, part in parts):  # type: ignore[arg-type]
                venv = VecTransposeImage(venv)
            boxes = {
                key: part for key, part in parts if isinstance(part, spaces.Box) and key not in _discrete_keys(algo)
            }
            vectors = [key for key, part in boxes.items() if not is_image_space(part)]
            options["norm_obs"] &= bool(vectors)
            if isinstance(venv.observation_space, spaces.Dict):
                options.setdefault("norm_obs_keys", vectors)
            kind = VecNormalizeScalars if venv.observation_space.shape == () else VecNormalize
            venv = kind(venv, **{"gamma": algo.get("gamma", 0.99)} | options)
            venv.observation_space = _as_floats(venv)
    return venv


def _as_floats(normaliser: VecNormalize) -> spaces.Space:
    """SB3 leaves a normalised Box its integer type, and a rollout buffer of that type would truncate the values."""
    parts = members(normaliser.observation_space)
    for key in (normaliser.norm_obs_keys or [""]) if normaliser.norm_obs else []:
        part: Any = parts[key]
        if part.dtype.kind != "f":
            parts[key] = spaces.Box(part.low.astype(np.float32), part.high.astype(np.float32))
    return parts[""] if "" in parts else spaces.Dict(OrderedDict(parts))


def check_images_are_scaled(plan: Any, observation_space: spaces.Space) -> None:
    """rl-zoo3 would normalise images too, so an entry of its may have turned the policy's own scaling off."""
    algo = plan.settings.algo if hasattr(plan, "settings") else plan
    is_off = algo["policy_kwargs"].get("normalize_images") is False
    if is_off and (algo.get("normalize") or {}).get("norm_obs") and has_images(observation_space):
        raise InputError(
            "algo.normalize leaves images alone, so with normalize_images off the network would get pixels of up to "
            "255. Set algo.policy_kwargs.normalize_images=true."
        )


def _discrete_keys(algo: dict[str, Any]) -> tuple[str | None, ...]:
    """The parts of an observation whose exact values matter."""
    if "side_key" in algo:
        return algo["side_key"], algo["policy_kwargs"].get("mask_key", "action_mask")
    return (algo.get("mask_key"),)
