"""The settings of an evaluation: what it is played under, and what may change in a policy that is already trained."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from ...envs.spec import TaskSpec
from ..common.errors import InputError, as_input_error, did_you_mean
from ..registry import DEFAULT_ALGORITHM
from .checking import usual_spelling
from .layers import Layer, key_paths
from .plan import Plan
from .recipes import all_recipes
from .resolve import amend, resolve
from .run import ENV_SECTIONS, SECTIONS, Settings
from .tasks import check_env

Purpose = Literal["training", "validation", "recording", "test", "match"]


def env_keys_for(plan: Plan, purpose: Purpose) -> dict[str, Any]:
    """The `env.*` keys of a run's episodes for one purpose. Every validation, recording, test and match asks here.

    A test is the recipe's: it takes the `eval_env` keys of the run's preset, and never those that the user has set.
    A match leaves them out too, since they name the built-in opponents.
    """
    settings, test = plan.settings, plan.task.test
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


def recipe_env_keys(task: TaskSpec, preset: str | None, purpose: Purpose) -> dict[str, Any]:
    """`env_keys_for`, where no run is at hand: for the environment's recipe that has this preset."""
    recipes = [recipe for recipe in all_recipes() if recipe.environment == task.name]
    recipes.sort(key=lambda recipe: ((preset or "default").strip().lower() in recipe.presets, len(recipe.presets)))
    plan = resolve(recipes[-1].algorithm if recipes else DEFAULT_ALGORITHM, task.name, preset)
    return check_env(task, env_keys_for(plan, purpose))


def env_changes(task: TaskSpec, changes: Layer) -> dict[str, Any]:
    """What an evaluation's `--set` and flags change, by the names of the `env.*` keys."""
    keys = {}
    for path, value in key_paths(changes):
        if usual_spelling(path[0], SECTIONS) not in ENV_SECTIONS or len(path) != 2:
            known = [f"env.{key}" for key in task.keys]
            raise InputError(
                f"An evaluation cannot change {'.'.join(path)}. {did_you_mean('.'.join(path), known)}Set only env.* keys."
            )
        keys[usual_spelling(path[1], task.keys)] = value
    return {**task.keys_in_name, **task.implied_keys(keys), **keys}


def one_world(keys_by_policy: Mapping[str, Mapping[str, Any]], ignored: Collection[str]) -> dict[str, Any]:
    """The keys that these policies share, but for the `ignored` ones. Any other difference is refused."""
    worlds = {name: {k: v for k, v in keys.items() if k not in ignored} for name, keys in keys_by_policy.items()}
    (first, world), *others = worlds.items()
    for name, other in others:
        if different := [
            key for key in world | other if (key in world, world.get(key)) != (key in other, other.get(key))
        ]:
            details = "; ".join(
                f"env.{key} is {world.get(key, 'unset')} for {first} and {other.get(key, 'unset')} for {name}"
                for key in different
            )
            raise InputError(
                f"These policies would not meet the same world: {details}. "
                f"Choose one for all, with --set {' '.join(f'env.{key}=VALUE' for key in different)}."
            )
    return world


def split_off_algo_keys(changes: Layer) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to `algo.*`, and the others."""
    algo: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for path, value in key_paths(changes):
        (algo if usual_spelling(path[0], SECTIONS) == "algo" else others)[".".join(path)] = value
    return algo, others


def for_acting(plan: Plan, changes: Layer, trained: Plan) -> Plan:
    """With changes to those of its algorithm's keys that need no new training. `trained` has had none."""
    free = plan.algorithm.acting_keys
    for path, _ in key_paths(changes):
        if usual_spelling(path[0], SECTIONS) != "algo" or len(path) != 2 or usual_spelling(path[1], free) not in free:
            known = [f"algo.{key}" for key in free]
            raise InputError(
                f"A trained policy cannot change {'.'.join(path)}. {did_you_mean('.'.join(path), known)}"
                f"Set only {', '.join([*known, 'env.* keys'])}."
            )
    changed = amend(plan, changes)
    with as_input_error(ValueError):
        plan.algorithm.check_acting(trained.algo, changed.algo)
    return changed
