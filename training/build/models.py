"""From checked settings to an SB3 model."""

import copy
import re
from contextlib import suppress
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from ...agents import networks
from ...agents.algorithms.mpc.problem import ControlProblem, Forecaster
from ...agents.common.spaces import has_images, members
from ..algorithms import find_algorithm
from ..common.errors import InputError, as_input_error, nearest
from ..common.plugins import import_class
from ..config.algo import LINEAR, ActionNoise, AlgorithmSettings, PolicySettings
from ..config.run import Settings
from ..teachers import GENERATOR_KEYS, teacher_keys

_NOT_FOR_THE_CONSTRUCTOR = {*AlgorithmSettings.model_fields, *ActionNoise.model_fields, "gan"} - {"policy_kwargs"}
# Keywords whose value is a class: what it must be, and where a bare name is looked for.
_DRONE, _FOOTBALL = f"{networks.__package__}.tasks.drone", f"{networks.__package__}.tasks.football.networks"
_BA3C = f"{networks.__package__}.algorithms.ba3c.networks"
_CLASSES: dict[str, tuple[type, list[str]]] = {
    "problem_class": (ControlProblem, [f"{_DRONE}.problem"]),
    "forecaster_class": (Forecaster, [f"{_DRONE}.forecasters"]),
    "activation_fn": (th.nn.Module, ["torch.nn"]),
    "optimizer_class": (th.optim.Optimizer, ["torch.optim", "stable_baselines3.common.sb2_compat.rmsprop_tf_like"]),
    "features_extractor_class": (
        BaseFeaturesExtractor,
        [networks.__name__, "stable_baselines3.common.torch_layers", _FOOTBALL, _BA3C],
    ),
    "replay_buffer_class": (BaseBuffer, ["stable_baselines3", "stable_baselines3.common.buffers"]),
    "rollout_buffer_class": (BaseBuffer, ["stable_baselines3.common.buffers"]),
}
_TORCH_SHORTHAND = re.compile(r"(?:th\.)?(?:nn|optim)[.:](\w+)")  # as in nn.ReLU; these are not modules to import
_UNSET = [(key, None) for key in _CLASSES]  # null asks for the default class
_REFUSALS = (AssertionError, ValueError, TypeError, NotImplementedError, RuntimeError, MemoryError)


def build_model(settings: Settings, venv: VecEnv, device: th.device, seed: int | None) -> BaseAlgorithm:
    algorithm, algo = find_algorithm(settings.algorithm), settings.algo
    skipped = _NOT_FOR_THE_CONSTRUCTOR | teacher_keys(settings)
    keywords = {key: _python_value(key, value) for key, value in copy.deepcopy(algo).items() if key not in skipped}
    keywords |= _schedules(keywords, algorithm.settings_model())
    model_class = algorithm.load()
    lead = f"{settings.algorithm} cannot be set up on {settings.environment}; change the algorithm or its algo.* keys: "
    with as_input_error(*_REFUSALS, lead=lead):
        if algo.get("noise_type"):
            noise = NormalActionNoise if algo["noise_type"] == "normal" else OrnsteinUhlenbeckActionNoise
            shape = venv.action_space.shape or ()
            keywords["action_noise"] = noise(np.zeros(shape), np.full(shape, algo["noise_std"]))
        policy = _policy(model_class, algo["policy"], venv.observation_space)
        has_own_extractor = algo.get("gan") is not None or "problem_class" in algo  # a generator, or a forecaster
        if _needs_small_images_extractor(policy, venv.observation_space) and not has_own_extractor:
            keywords["policy_kwargs"].setdefault("features_extractor_class", networks.SmallImagesExtractor)
        if algo.get("gan") is not None:
            policy = _camera_policy(policy, algo)
            keywords["policy_kwargs"]["generator"] = {key: algo["gan"][key] for key in GENERATOR_KEYS}
        return model_class(policy, venv, seed=seed, device=device, **keywords)


def _needs_small_images_extractor(policy: str | type, observation_space: spaces.Space) -> bool:
    """SB3's own extractor for Dict observations would give every image a CNN, which fails on a small one."""
    is_stock = isinstance(policy, str) and policy.startswith("MultiInput")
    return is_stock and any(map(networks.is_small_image, members(observation_space).values()))


def _camera_policy(chosen: str | type, algo: dict[str, Any]) -> type:
    from ...agents.tasks.driving.policy import CameraPolicy

    if algo.get("frame_stack", 1) > 1 or (algo.get("normalize") or {}).get("norm_obs"):
        raise ValueError("algo.gan takes raw, single frames. Set algo.frame_stack=1 and algo.normalize.norm_obs=false.")
    if isinstance(chosen, type) and not issubclass(chosen, CameraPolicy):
        raise ValueError("algo.gan needs a CameraPolicy. Leave algo.policy at auto, or derive yours from that.")
    return chosen if isinstance(chosen, type) else CameraPolicy


def _policy(model_class: Any, name: str, observation_space: spaces.Space) -> str | type:
    aliases = list(model_class.policy_aliases)
    if name.lower() == "auto":
        kind = (
            "MultiInput"
            if isinstance(observation_space, spaces.Dict)
            else "Cnn"
            if has_images(observation_space) and not networks.is_small_image(observation_space)
            else "Mlp"
        )
        matches = [alias for alias in aliases if alias.startswith(kind)]
        if not matches:
            raise ValueError(f"it has no {kind}Policy, which these observations need.")
    elif "." in name or ":" in name:
        return import_class(name, BasePolicy)
    elif not (matches := [alias for alias in aliases if alias.lower() == name.lower()]):
        raise InputError(
            f"There is no algo.policy {name!r}. {nearest(name, aliases)}Choose from auto, {', '.join(aliases)}."
        )
    return matches[0]


def _python_value(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        return {inner: _python_value(inner, item) for inner, item in value.items() if (inner, item) not in _UNSET}
    if key in _CLASSES and isinstance(value, str):
        short = _TORCH_SHORTHAND.fullmatch(value)
        return import_class(short[1] if short else value, *_CLASSES[key])
    return tuple(value) if key == "train_freq" and isinstance(value, list) else value


def _schedules(keywords: dict[str, Any], kind: type[PolicySettings]) -> dict[str, LinearSchedule]:
    """Those of the algorithm's own keywords that are written like lin_3e-4, unless they are declared as text."""
    texts = {key for key, field in kind.model_fields.items() if field.annotation in (str, str | None)}
    schedules = {}
    for key, value in keywords.items():
        if isinstance(value, str) and value.startswith(LINEAR) and key not in texts:
            with suppress(ValueError):  # no number follows, so it is a name
                schedules[key] = LinearSchedule(float(value.removeprefix(LINEAR)), 0.0, end_fraction=1.0)
    return schedules
