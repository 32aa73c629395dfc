"""The VecEnv wrappers between an environment and its model: choices from zero, stacked frames, normalising."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize, VecTransposeImage

from ..agents.model_spaces import with_model_spaces
from ..agents.spaces import members
from ..wrappers.vec_normalize import VecNormalizeScalars
from .errors import as_input_error

_REFUSALS = (AssertionError, ValueError, TypeError, NotImplementedError, RuntimeError, MemoryError)


def preprocess(venv: VecEnv, algo: dict[str, Any]) -> VecEnv:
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
    return venv


def _discrete_keys(algo: dict[str, Any]) -> tuple[str | None, ...]:
    """The parts of an observation whose exact values matter."""
    if "side_key" in algo:
        return algo["side_key"], algo["policy_kwargs"].get("mask_key", "action_mask")
    return (algo.get("mask_key"),)
