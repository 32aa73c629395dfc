"""The observation keys that a new run takes from its demonstrations, its source run or its expert.

A task names them in `TaskSpec.adopted_keys`. They leave the observation space as it is, so no other check would notice
that a policy learns from one kind of observation and acts on another.
"""

import logging
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..config.plan import Plan
from ..config.resolve import amend
from ..config.run import Settings
from ..tracking.locate import locate

log = logging.getLogger(__name__)

_Origin = tuple[str, Mapping[str, Any]]  # its name for messages, and the `env.*` keys that it was made with


def with_adopted_keys(
    plan: Plan, changes: Mapping[str, Any], config: str | Path | None = None, source_run: Settings | None = None
) -> Plan:
    """Return the plan with the adopted keys. They outrank a recipe's; the user's `config` and `changes` must agree.

    :param source_run: the stored settings of `run.init_from`.
    """
    for key in plan.task.adopted_keys(plan.env):
        made_with = {name: keys[key] for name, keys in _origins(plan, source_run) if key in keys}
        if made_with:
            origin, value = _agreed(key, made_with)
        elif plan.env[key] == plan.task.defaults.get(key) and (expert := _expert(plan)) and key in expert[1]:
            origin, value = expert[0], expert[1][key]  # only a default: an expert can have observations of its own
        else:
            origin, value = "", plan.env[key]
        if value != plan.env[key]:
            adopted = plan.settings.model_copy(update={"env": plan.env | {key: value}})
            if amend(plan, changes, config, adopted).env[key] == value:
                log.info(f"This run takes env.{key}={value} from {origin}.")
                plan = replace(plan, settings=adopted)
            elif made_with:
                raise InputError(
                    f"You set env.{key}={plan.env[key]}, but {origin} had env.{key}={value}, so the policy would learn "
                    f"from one kind of observation and act on another. Leave the key out, or set env.{key}={value}."
                )
        if plan.needs_demonstrations:
            _check_overrides(plan, key)
    return plan


def _origins(plan: Plan, source_run: Settings | None) -> Iterator[_Origin]:
    if source_run is not None and source_run.environment == plan.task.name:
        yield f"the run {plan.run.init_from}", source_run.env
    if plan.needs_demonstrations and plan.run.demo_paths:
        from .demonstrations import recorded_keys  # only now, since it imports torch

        for path in plan.run.demo_paths:
            parts = recorded_keys(path, plan.task.name)
            for number, keys in enumerate(parts, 1):
                yield f"the demonstrations in {path}" + (f" (source {number})" if len(parts) > 1 else ""), keys


def _agreed(key: str, made_with: dict[str, Any]) -> tuple[str, Any]:
    """Return the first origin and its value, or refuse if another has another value."""
    (first, value), *others = made_with.items()
    for name, other in others:
        if other != value:
            raise InputError(
                f"A run has one env.{key}, but it was {value} for {first} and {other} for {name}. Leave one of them "
                f"out, or record those demonstrations again: evaluate.py POLICY --record DIR --set env.{key}={value}"
            )
    return first, value


def _expert(plan: Plan) -> _Origin | None:
    """The trained expert that a method names, if it was trained on this task."""
    for key in (method.expert_key for method in plan.methods if plan.settings.algo.get(method.expert_key)):
        with suppress(InputError, OSError):  # the run reports these when it loads the expert
            stored = locate(plan.settings.algo[key]).policy_checkpoint().settings
            if stored.environment == plan.task.name:
                return f"algo.{key}", stored.env
    return None


def _check_overrides(plan: Plan, key: str) -> None:
    """Refuse a recording or a stage that would set the demonstrations apart from the learner's episodes."""
    overrides = {f"stage {index}": keys for index, keys in enumerate(plan.stages)}
    if not plan.run.demo_paths:
        overrides["demo_env"] = plan.settings.demo_env
    for name, keys in overrides.items():
        if keys.get(key, plan.env[key]) != plan.env[key]:
            raise InputError(
                f"env.{key} is {plan.env[key]}, but {name} makes it {keys[key]}, so the demonstrations and the "
                f"learner would observe differently. Remove {key} from {name}."
            )
