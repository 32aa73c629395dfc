"""The VecEnv wrappers next to the model: zero-based discrete spaces, frame stacking and normalisation."""

from collections import OrderedDict
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from ...agents.common.model_spaces import with_model_spaces
from ...agents.common.spaces import has_images, members
from ...wrappers.masks import DEFAULT_MASK_KEY
from ...wrappers.vec.vec_normalize import VecNormalizeScalars
from ..common.errors import InputError, as_input_error
from ..config.plan import Plan
from .models import SB3_ERRORS


def preprocess(venv: VecEnv, plan: Plan) -> VecEnv:
    venv = with_model_spaces(venv)
    lead = "algo.frame_stack or algo.normalize does not suit these observations: "
    with as_input_error(*SB3_ERRORS, KeyError, lead=lead):
        if plan.frame_stack > 1:
            venv = VecFrameStack(venv, plan.frame_stack)
        return venv if plan.algo.normalize is None else _normalised(venv, plan.algo)


def _normalised(venv: VecEnv, algo: Any) -> VecNormalize:
    options = {"gamma": getattr(algo, "gamma", 0.99)} | algo.normalize.model_dump(exclude_none=True)
    parts: dict[str, Any] = members(venv.observation_space)
    # SB3 would transpose outside VecNormalize, and its replay buffer would then store untransposed images.
    if any(is_image_space(part) and not is_image_space_channels_first(part) for part in parts.values()):
        venv = VecTransposeImage(venv)
    boxes = {key: part for key, part in parts.items() if isinstance(part, spaces.Box) and key not in _exact_keys(algo)}
    vectors = [key for key, part in boxes.items() if not is_image_space(part)]
    options["norm_obs"] &= bool(vectors)
    if isinstance(venv.observation_space, spaces.Dict):
        options.setdefault("norm_obs_keys", vectors)
    normaliser = (VecNormalizeScalars if venv.observation_space.shape == () else VecNormalize)(venv, **options)
    normaliser.observation_space = _as_floats(normaliser)
    return normaliser


def _exact_keys(algo: Any) -> tuple[str | None, ...]:
    """Return the parts of an observation that must not be normalised: the action mask, and whose turn it is."""
    if hasattr(algo, "side_key"):
        return algo.side_key, algo.policy_kwargs.get("mask_key", DEFAULT_MASK_KEY)
    return (getattr(algo, "mask_key", None),)


def _as_floats(normaliser: VecNormalize) -> spaces.Space:
    """SB3 keeps a normalised Box's integer dtype, and a rollout buffer of that dtype would truncate the values."""
    parts: dict[str, Any] = members(normaliser.observation_space)
    for key in (normaliser.norm_obs_keys or [""]) if normaliser.norm_obs else []:
        if parts[key].dtype.kind != "f":
            parts[key] = spaces.Box(parts[key].low.astype(np.float32), parts[key].high.astype(np.float32))
    return parts[""] if "" in parts else spaces.Dict(OrderedDict(parts))


def check_images_are_scaled(plan: Plan, observation_space: spaces.Space) -> None:
    """rl-zoo3 normalises images too, so one of its files may have turned the policy's own scaling off."""
    is_off = plan.algo.policy_kwargs.get("normalize_images") is False
    if is_off and plan.algo.normalize and plan.algo.normalize.norm_obs and has_images(observation_space):
        raise InputError(
            "algo.normalize leaves images alone, so with normalize_images off the network would get pixels of up to "
            "255. Set algo.policy_kwargs.normalize_images=true."
        )
