"""The settings of an evaluation: its `env.*` keys, and the `algo.*` keys that may change in a trained policy."""

from collections.abc import Collection, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

from ...agents.common.checksums import checksum
from ...envs.common.folders import files_below
from ...envs.spec import TaskSpec
from ..common.errors import InputError, as_input_error, did_you_mean
from ..registry import DEFAULT_ALGORITHM, builtin_methods
from .checking import usual_spelling
from .layers import Layer, key_paths
from .plan import Plan
from .recipes import all_recipes
from .resolve import amend, resolve
from .run import ENV_SECTIONS, SECTIONS, Settings
from .tasks import check_env

Purpose = Literal["training", "validation", "recording", "test", "match"]


def env_keys_for(plan: Plan, purpose: Purpose) -> dict[str, Any]:
    """Return the `env.*` keys of a run's episodes for one purpose.

    A test takes the `eval_env` keys of the run's recipe and preset, never those that the user set. A match takes no
    `eval_env` keys, since they name the built-in opponents.
    """
    settings, test = plan.settings, plan.task.test_keys(plan.settings.env, plan.settings.eval_env)
    match purpose:
        case "training":
            return dict(settings.env)
        case "validation":
            return settings.env | settings.eval_env
        case "recording":
            return settings.env | settings.demo_env
        case "test":
            return {**settings.env, **_recipe_eval_env(settings), **test}
        case "match":
            return {**settings.env, **test}


def _recipe_eval_env(settings: Settings) -> dict[str, Any]:
    layers = [
        layer
        for recipe in all_recipes()
        if (recipe.algorithm, recipe.environment) == (settings.algorithm, settings.environment)
        for layer in (recipe.values, recipe.presets.get(settings.preset, {}))
    ]
    return {path[1]: value for layer in layers for path, value in key_paths(layer) if path[0] == "eval_env"}


def recipe_env_keys(task: TaskSpec, preset: str | None, purpose: Purpose, known: Layer | None = None) -> dict[str, Any]:
    """Return `env_keys_for` without a run, from the task's recipe that has this preset.

    :param known: `env.*` keys, which give the values of those that have no default.
    """
    required = {key: value for key, value in (known or {}).items() if key in task.keys and key not in task.defaults}
    recipes = [recipe for recipe in all_recipes() if recipe.environment == task.name]
    recipes.sort(key=lambda recipe: ((preset or "default").strip().lower() in recipe.presets, len(recipe.presets)))
    plan = resolve(
        recipes[-1].algorithm if recipes else DEFAULT_ALGORITHM, task.name, preset, changes={"env": required}
    )
    return check_env(task, env_keys_for(plan, purpose))


def env_changes(task: TaskSpec, changes: Layer) -> dict[str, Any]:
    """Return the `env.*` keys that an evaluation's `--set` and flags change. Refuse any other key."""
    keys = {}
    for path, value in key_paths(changes):
        if usual_spelling(path[0], SECTIONS) not in ENV_SECTIONS or len(path) != 2:
            hint = did_you_mean(name := ".".join(path), [f"env.{key}" for key in task.keys])
            raise InputError(f"An evaluation cannot change {name}. {hint}Set only env.* keys.")
        keys[usual_spelling(path[1], task.keys)] = value
    return {**task.keys_in_name, **task.implied_keys(keys), **keys}


def shared_env_keys(
    task: TaskSpec, keys_by_policy: Mapping[str, Mapping[str, Any]], may_differ: Collection[str]
) -> dict[str, Any]:
    """Return the `env.*` keys of these policies, without those in `may_differ`. Refuse any other difference.

    Each run has its own copy of an input file, so files are compared by their content.
    """
    compared = {name: {k: v for k, v in keys.items() if k not in may_differ} for name, keys in keys_by_policy.items()}
    (first, shared), *others = compared.items()
    identity = cache(partial(_content_identity, set(task.folder_keys.values())))
    for name, other in others:
        ours, theirs = (task.map_files(keys, identity) if shared != other else keys for keys in (shared, other))
        if different := [key for key in ours | theirs if ours.get(key, ...) != theirs.get(key, ...)]:
            details = "; ".join(
                f"env.{key} is {shared.get(key, 'unset')} for {first} and {other.get(key, 'unset')} for {name}"
                for key in different
            )
            cure = f"Choose one for all, with --set {' '.join(f'env.{key}=VALUE' for key in different)}."
            if fixed := [key for key in different if key in task.space_keys]:
                cure = f"A policy fits only the env.{fixed[0]} that it was trained with, so evaluate them separately."
            raise InputError(f"These policies would play in different environments: {details}. {cure}")
    return shared


def _content_identity(suffixes: Collection[str], name: str) -> str:
    """Text that is equal for two copies of a file, or of a folder's files with these suffixes."""
    path = Path(name)
    if path.is_absolute() and path.is_file():
        return checksum(path)
    if path.is_absolute() and path.is_dir() and suffixes:
        files = sorted(file for suffix in suffixes for file in files_below(path, suffix))
        return str([(file, checksum(path / file)) for file in files if (path / file).is_file()])
    return name


def split_off_algo_keys(changes: Layer, keys: Collection[str] | None = None) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the changes to `algo.*`, or only to these of its keys, and the others."""
    algo: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for path, value in key_paths(changes):
        is_named = keys is None or (len(path) > 1 and usual_spelling(path[1], keys) in keys)
        (algo if usual_spelling(path[0], SECTIONS) == "algo" and is_named else others)[".".join(path)] = value
    return algo, others


def method_acting_keys() -> list[str]:
    """Return the `algo.*` keys with which a method is turned on, or adjusted, for any trained policy."""
    return [key for method in builtin_methods() for key in method.acting_keys]


def with_acting_changes(plan: Plan, changes: Layer, trained: Plan) -> Plan:
    """Return `plan` with changes to `acting_keys`. `trained` is the plan without such changes."""
    keys = [*plan.algorithm.acting_keys, *method_acting_keys()]
    for path, _ in key_paths(changes):
        if usual_spelling(path[0], SECTIONS) != "algo" or len(path) != 2 or usual_spelling(path[1], keys) not in keys:
            name, known = ".".join(path), [f"algo.{key}" for key in keys]
            allowed = ", ".join([*known, "env.* keys"])
            raise InputError(f"A trained policy cannot change {name}. {did_you_mean(name, known)}Set only {allowed}.")
    changed = amend(plan, changes)
    with as_input_error(ValueError):
        plan.algorithm.check_acting(trained.algo, changed.algo)
    return changed
