"""Build the SB3 model of a plan."""

import copy
import re
from contextlib import suppress
from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from pydantic import BaseModel
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from ...agents import networks
from ...agents.common.settings import LINEAR, ActionNoise, AlgorithmSettings
from ...agents.common.spaces import has_images, members
from ..common.errors import InputError, as_input_error, did_you_mean
from ..common.plugins import import_class
from ..config.algo import algorithm_settings_class
from ..config.plan import Plan
from ..registry import CLASS_KEYWORDS, model_class

_NOT_FOR_THE_CONSTRUCTOR = set(AlgorithmSettings.model_fields) - {"policy_kwargs"}
_TORCH_SHORTHAND = re.compile(r"(?:th\.)?(?:nn|optim)[.:](\w+)")  # as in nn.ReLU; these are not modules to import
_DEFAULT_CLASSES = [(key, None) for key in CLASS_KEYWORDS]  # null asks for the default class
# What SB3 and torch raise for settings that cannot work.
SB3_ERRORS = (AssertionError, ValueError, TypeError, NotImplementedError, RuntimeError, MemoryError)


def build_model(plan: Plan, venv: VecEnv, device: th.device, seed: int | None, **overrides: Any) -> BaseAlgorithm:
    """`overrides` replace keywords that the constructor gets from the settings."""
    algorithm, settings_class, algo = plan.algorithm, algorithm_settings_class(plan.algorithm), plan.settings.algo
    own_keys = [key for key in settings_class.model_fields if key not in _NOT_FOR_THE_CONSTRUCTOR]
    if issubclass(settings_class, ActionNoise):
        own_keys = [key for key in own_keys if key not in ActionNoise.model_fields]
    if algorithm.settings_class is not None:  # its keys keep their declared types, such as an Enum or a tuple
        algo = algo | {key: getattr(plan.algo, key) for key in own_keys if key != "policy_kwargs"}
    keywords = {key: overrides.get(key, _python_value(key, copy.deepcopy(algo[key]))) for key in own_keys}
    keywords |= _schedules(keywords, settings_class)
    model_type, task_name = model_class(algorithm), plan.settings.environment
    lead = f"{algorithm.name} cannot be set up on {task_name}; change the algorithm or its algo.* keys: "
    with as_input_error(*SB3_ERRORS, lead=lead):
        if isinstance(plan.algo, ActionNoise) and plan.algo.noise_type:
            noise = NormalActionNoise if plan.algo.noise_type == "normal" else OrnsteinUhlenbeckActionNoise
            shape = venv.action_space.shape or ()
            keywords["action_noise"] = noise(np.zeros(shape), np.full(shape, plan.algo.noise_std))
        keywords["policy"] = _policy(model_type, plan.algo.policy, venv.observation_space)
        for method in plan.methods:
            if not isinstance(keywords := method.model_keywords(keywords), dict):
                raise InputError(f"The model_keywords of algo.{method.name} must return the keywords.")
        policy = keywords.pop("policy")
        if algorithm.has_features_extractor and _needs_small_images_extractor(policy, venv.observation_space):
            keywords["policy_kwargs"].setdefault("features_extractor_class", networks.SmallImagesExtractor)
        return model_type(policy, venv, seed=seed, device=device, **keywords)


def _needs_small_images_extractor(policy: str | type, observation_space: spaces.Space) -> bool:
    """SB3's own extractor for Dict observations would give every image a CNN, which fails on a small one."""
    is_sb3_policy = isinstance(policy, str) and policy.startswith("MultiInput")
    return is_sb3_policy and any(map(networks.is_small_image, members(observation_space).values()))


def _policy(model_type: Any, name: str, observation_space: spaces.Space) -> str | type:
    """Return the SB3 alias or the class that `algo.policy` names."""
    aliases = list(model_type.policy_aliases)
    if name.lower() == "auto":
        is_large_image = has_images(observation_space) and not networks.is_small_image(observation_space)
        kind = "MultiInput" if isinstance(observation_space, spaces.Dict) else "Cnn" if is_large_image else "Mlp"
        matches = [alias for alias in aliases if alias.startswith(kind)]
        if not matches:
            raise ValueError(f"it has no {kind}Policy, which these observations need.")
    elif "." in name or ":" in name:
        return import_class(name, BasePolicy)
    elif not (matches := [alias for alias in aliases if alias.lower() == name.lower()]):
        raise InputError(
            f"There is no algo.policy {name!r}. {did_you_mean(name, aliases)}Choose from auto, {', '.join(aliases)}."
        )
    return matches[0]


def _python_value(key: str, value: Any) -> Any:
    """Turn a stored value into what the constructor takes, such as a class for its name."""
    if isinstance(value, dict):
        return {k: _python_value(k, v) for k, v in value.items() if (k, v) not in _DEFAULT_CLASSES}
    if key in CLASS_KEYWORDS and isinstance(value, str):
        short, (base, modules) = _TORCH_SHORTHAND.fullmatch(value), CLASS_KEYWORDS[key]
        return import_class(short[1] if short else value, import_class(base, object), modules)
    return tuple(value) if key == "train_freq" and isinstance(value, list) else value


def _schedules(keywords: dict[str, Any], settings_class: type[BaseModel]) -> dict[str, LinearSchedule]:
    """Return a schedule for each keyword that is written like lin_3e-4, unless it is declared as a string."""
    texts = {key for key, field in settings_class.model_fields.items() if field.annotation in (str, str | None)}
    schedules = {}
    for key, value in keywords.items():
        if isinstance(value, str) and value.startswith(LINEAR) and key not in texts:
            with suppress(ValueError):  # no number follows, so it is a name
                schedules[key] = LinearSchedule(float(value.removeprefix(LINEAR)), 0.0, end_fraction=1.0)
    return schedules
