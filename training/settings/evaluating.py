"""The settings of an evaluation: where it plays, and what may change in a policy that is already trained."""

from typing import Any

from ..algorithms import find_algorithm
from ..environments import find_environment
from ..environments.kinds import Environment
from ..errors import InputError, nearest
from .checking import usual_spelling
from .layers import Layer, key_paths
from .recipes import all_recipes
from .resolve import amend, resolve
from .run import ENV_SECTIONS, SECTIONS, Settings


def playing_changes(settings: Settings, for_recording: bool, for_match: bool) -> dict[str, Any]:
    """What differs from a run's `env.*` keys when episodes are recorded or tested.

    A match leaves out `eval_env`, which is where a run meets the bots.
    """
    if for_recording:
        return settings.demo_env
    return ({} if for_match else settings.eval_env) | dict(find_environment(settings.environment).test)


def environment_keys(
    environment: Environment,
    base: Layer | None,
    preset: str | None,
    changes: Layer,
    for_recording: bool,
    for_match: bool = False,
) -> dict[str, Any]:
    """The keys to evaluate or record with: `base`, or else those of the environment's recipe, after the changes."""
    if base is None:
        recipes = [recipe for recipe in all_recipes() if recipe.environment == environment.name]
        recipes.sort(key=lambda recipe: ((preset or "default").strip().lower() in recipe.presets, len(recipe.presets)))
        settings = resolve(recipes[-1].algorithm if recipes else "ppo", environment.name, preset)
        base = settings.env | playing_changes(settings, for_recording, for_match)
    keys = {}
    for path, value in key_paths(changes):
        if usual_spelling(path[0], SECTIONS) not in ENV_SECTIONS or len(path) != 2:
            known = [f"env.{key}" for key in environment.keys]
            raise InputError(
                f"An evaluation cannot change {'.'.join(path)}. {nearest('.'.join(path), known)}Set only env.* keys."
            )
        keys[usual_spelling(path[1], environment.keys)] = value
    return environment.checked({**base, **environment.named_keys, **environment.implied_by(keys), **keys}, "env")


def split_off_algo_keys(changes: Layer) -> tuple[dict[str, Any], dict[str, Any]]:
    """The changes to `algo.*`, and the others."""
    algo: dict[str, Any] = {}
    others: dict[str, Any] = {}
    for path, value in key_paths(changes):
        (algo if usual_spelling(path[0], SECTIONS) == "algo" else others)[".".join(path)] = value
    return algo, others


def for_acting(settings: Settings, changes: Layer, trained: Settings) -> Settings:
    """With changes to those of its algorithm's keys that need no new training. `trained` has had none."""
    free = find_algorithm(settings.algorithm).acting_keys
    for path, _ in key_paths(changes):
        if usual_spelling(path[0], SECTIONS) != "algo" or len(path) != 2 or usual_spelling(path[1], free) not in free:
            known = [f"algo.{key}" for key in free]
            raise InputError(
                f"A trained policy cannot change {'.'.join(path)}. {nearest('.'.join(path), known)}"
                f"Set only {', '.join([*known, 'env.* keys'])}."
            )
    changed = amend(settings, changes)
    if changed.algo.get("sampler") == "learned" and trained.algo["sampler"] != "learned":
        raise InputError("This run trained no sampler. Choose another one, or train with algo.sampler=learned.")
    return changed
