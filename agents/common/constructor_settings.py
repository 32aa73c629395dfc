"""The `algo.*` keys of an algorithm that declares none: one for each keyword of its constructor."""

import inspect
import typing
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, PositiveInt, create_model, model_validator

from .settings import ActionNoise, AlgorithmSettings, Schedule, Share, ValueClip

_SIMPLE_TYPES = {int, float, bool, str, type(None)}


class _Derived(AlgorithmSettings):
    @model_validator(mode="before")
    @classmethod
    def _whole_numbers(cls, values: dict[str, Any]) -> dict[str, Any]:
        """1e3 reads as a float, and an untyped constructor may count with it."""
        counts = {key for key, field in cls.model_fields.items() if type(field.default) is int}
        return {k: int(v) if k in counts and isinstance(v, float) and v.is_integer() else v for k, v in values.items()}


_MANAGED = {"self", "env", "seed", "device", "verbose", "tensorboard_log", "_init_setup_model", "demonstrations"}
_RANGES: dict[str, Any] = {
    **dict.fromkeys(("learning_rate", "clip_range", "delta_std"), Schedule),
    **dict.fromkeys(("gamma", "gae_lambda", "tau", "exploration_initial_eps", "exploration_final_eps"), Share),
    **dict.fromkeys(
        ("n_steps", "n_epochs", "buffer_size", "target_update_interval", "policy_delay", "actor_every", "n_delta"),
        PositiveInt,
    ),
    **dict.fromkeys(("critic_penalty", "actor_penalty", "noise_scale"), NonNegativeFloat),
    "critic_rate_ratio": Annotated[float, Field(gt=0)],
    "noise_decay": Share,
    "batch_size": PositiveInt | None,
    "clip_range_vf": ValueClip,
    "exploration_fraction": Annotated[float, Field(gt=0, le=1)],
    "train_freq": PositiveInt | tuple[PositiveInt, Literal["step", "episode"]],
}


@cache
def settings_from_constructor(algorithm: type) -> type[AlgorithmSettings]:
    fields: dict[str, Any] = {}
    for ancestor in algorithm.__mro__:
        if "__init__" not in vars(ancestor):
            continue
        parameters = inspect.signature(vars(ancestor)["__init__"]).parameters.values()
        for parameter in parameters:
            name, default = parameter.name, parameter.default
            if default is not parameter.empty and name not in (*_MANAGED, *AlgorithmSettings.model_fields, *fields):
                is_simple = set(typing.get_args(parameter.annotation) or [parameter.annotation]) <= _SIMPLE_TYPES
                if isinstance(default, int | float | str | tuple | None):
                    fields[name] = _RANGES.get(name, parameter.annotation if is_simple else Any), default
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
            break
    bases: Any = (_Derived, ActionNoise) if fields.pop("action_noise", None) else (_Derived,)
    return create_model(f"{algorithm.__name__}Settings", __base__=bases, **fields)
