"""Reading layers of keys, in any of their spellings, and merging them into checked `Settings`."""

import copy
import logging
import os
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

from ..algorithms import find_algorithm
from ..common.errors import InputError, nearest, user_path
from ..environments import find_environment
from ..environments.kinds import Environment
from .algo import AlgorithmSettings
from .checking import check, usual_spelling
from .class_keywords import drop_replaced_keywords
from .run import SECTIONS, SERVER_KEYS, RunSettings, Settings
from .text import parse_python_literal, read_yaml
from .zoo import entry_name, from_zoo, is_zoo_file

log = logging.getLogger(__name__)

NAMES = ("algorithm", "environment", "preset")
_PYTHON_VALUED = ("policy_kwargs", "normalize", "monitor_kwargs", "replay_buffer_kwargs", "rollout_buffer_kwargs")
_GROUPS = ("curriculum", "gan", "gail_network", "league")  # of algo keys that are all ours
Layer = Mapping[str, Any]
Known = Mapping[str, Collection[str]]  # each section's keys


class ConfigFile(NamedTuple):
    names: dict[str, str]  # of the algorithm, the environment and the preset
    values: Layer
    zoo_entry: str | None = None  # in an rl-zoo3 file, the one that was taken


def read_config(config: str | Path | None, env: str | None) -> ConfigFile:
    content = {} if config is None else read_yaml(user_path(config))
    if config is not None and is_zoo_file(content):
        entry = entry_name(content, env, Path(config))
        return ConfigFile({}, from_zoo(content, entry, Path(config)), entry)
    names, values = {}, {}
    for key, value in content.items():
        spelled = usual_spelling(key, (*NAMES, *SECTIONS))
        if isinstance(value, str):
            spelled = {"algo": "algorithm", "env": "environment"}.get(spelled, spelled)
        if spelled in NAMES:
            names[spelled] = "" if value is None else str(value)
        else:
            values[key] = value
    return ConfigFile(names, values)


def settle(names: dict[str, str], inherited: Sequence[Layer], own: Sequence[Layer] = ()) -> Settings:
    """Each layer outranks those before it. `inherited` come from a recipe or a stored run, and `own` from the user."""
    environment, algo_model = (
        find_environment(names["environment"]),
        find_algorithm(names["algorithm"]).settings_model(),
    )
    known = dict.fromkeys(SECTIONS, environment.keys) | {
        "algo": algo_model.model_fields,
        "run": RunSettings.model_fields,
    }
    values = _merged_layers(inherited, own, known)
    algo = check(algo_model, values["algo"], "algo")
    env = environment.checked(values["env"], "env")
    for section in ("eval_env", "demo_env"):
        whole = environment.checked(env | values[section], section)
        values[section] = {key: whole[key] for key in values[section]}
    run = check(RunSettings, values["run"], "run")
    if run.demos and user_path(run.demos).exists():  # or else it may be a Minari id
        run = run.model_copy(update={"demos": os.path.abspath(user_path(run.demos))})
    if run.workers > run.n_envs:
        raise InputError(
            f"run.workers is {run.workers}, more than run.n_envs ({run.n_envs}). Lower one or raise the other."
        )
    settings = Settings.model_validate(names | values | {"algo": algo.model_dump(mode="json"), "env": env, "run": run})
    if isinstance(algo, AlgorithmSettings) and algo.curriculum is not None:
        _check_stages(settings, environment)
    if (
        isinstance(algo, AlgorithmSettings)
        and algo.frame_stack > 1
        and find_algorithm(settings.algorithm).imitates(settings.algo)
    ):
        raise InputError(
            "Demonstrations hold single frames, so algo.frame_stack must be 1. Stack them in the environment instead."
        )
    return settings


def _merged_layers(inherited: Sequence[Layer], own: Sequence[Layer], known: Known) -> dict[str, Any]:
    values: dict[str, Any] = {section: {} for section in SECTIONS}
    users_algo: dict[str, Any] = {}
    for index, layer in enumerate([*inherited, *own]):
        changes = [_change(path, value, known) for path, value in key_paths(layer)]
        layers_algo: dict[str, Any] = reduce(_merged, (change for section, change in changes if section == "algo"), {})
        values["algo"], users_algo = copy.deepcopy(values["algo"]), copy.deepcopy(users_algo)  # or layers would change
        notes = drop_replaced_keywords(values["algo"], users_algo, layers_algo)
        for section, change in changes:
            values[section] = _merged(values[section], change)
        if index >= len(inherited):
            users_algo = _merged(users_algo, layers_algo)
            for note in notes:
                log.info(note)
    return values


def _change(path: list[str], value: Any, known: Known) -> tuple[str, dict[str, Any]]:
    """One key's section, and what it changes there as nested maps, in the usual spelling."""
    section = usual_spelling(path[0], SECTIONS)
    if section not in SECTIONS or len(path) == 1:
        everything = [f"{section}.{key}" for section in ("algo", "env", "run") for key in known[section]]
        exact = [key for key in everything if key.endswith(f".{path[-1].lower()}")]
        raise InputError(
            f"There is no setting {'.'.join(path)}. {nearest('.'.join(path), exact or everything)}"
            f"Every key stands under one of {', '.join(SECTIONS)}, as in algo.gamma."
        )
    key = usual_spelling(path[1], known[section])
    if section == "algo" and key in _PYTHON_VALUED and len(path) == 2 and isinstance(value, str):
        value = parse_python_literal(value, f"algo.{key}")
    for inner in reversed(path[2:]):
        value = {inner: value}
    if section == "algo" and key in _GROUPS:
        value = _respelled(value, known["env"])
    return section, {key: value}


def _check_stages(settings: Settings, environment: Environment) -> None:
    """It also gives each stage's keys their checked values."""
    curriculum = settings.algo["curriculum"]
    for index, changes in enumerate(settings.stages()):
        if fixed := [key for key in changes if key in SERVER_KEYS and key in environment.keys]:
            raise InputError(f"A stage cannot change env.{fixed[0]}. Remove it from stage {index}.")
        whole = environment.checked(settings.env | changes, f"algo.curriculum.stages.{index}.env")
        changes.update({key: whole[key] for key in changes})
    by_steps = [stage["steps"] for stage in curriculum["stages"][:-1] if not (stage["until"] or curriculum["network"])]
    if (total := sum(max(steps, 0) for steps in by_steps)) >= settings.run.steps:
        raise InputError(
            f"The curriculum's last switch can never fire: it comes at step {total:,} or later, and the run has "
            f"{settings.run.steps:,}. Raise --steps, or shorten a stage: --set algo.curriculum.stages.0.steps=1000."
        )


def _respelled(value: Any, env_keys: Collection[str]) -> Any:
    """With its keys in the usual letter case. Those of a Gymnasium id's stage stay as they were typed."""
    if isinstance(value, list):
        return [_respelled(item, env_keys) for item in value]
    if not isinstance(value, Mapping):
        return value
    spelled = {str(key).strip().lower().replace("-", "_"): item for key, item in value.items()}
    return {
        key: {usual_spelling(name, env_keys): change for name, change in item.items()}
        if key == "env" and isinstance(item, Mapping)
        else _respelled(item, env_keys)
        for key, item in spelled.items()
    }


def key_paths(layer: Layer) -> list[tuple[list[str], Any]]:
    """`algo: {gamma: 1}` and `algo.gamma: 1` both give (["algo", "gamma"], 1)."""
    paths = []
    for key, value in layer.items():
        if "." not in key and isinstance(value, Mapping):
            paths += [([key, *inner.split(".")], item) for inner, item in value.items()]
        elif "." in key or value is not None:  # a section may be left empty
            paths.append((key.split("."), value))
    return [(path, os.fspath(value) if isinstance(value, os.PathLike) else value) for path, value in paths]


def _merged(base: Any, changes: Any) -> Any:
    """Maps merge by key. A list takes a map of indices, as from `stages.1.steps`."""
    if isinstance(base, list) and isinstance(changes, dict) and changes and all(str(key).isdigit() for key in changes):
        if beyond := [key for key in changes if int(key) >= len(base)]:
            raise InputError(
                f"There is no item {beyond[0]} in a list of {len(base)}: {str(base)[:200]}. They count from 0."
            )
        by_index = {int(key): value for key, value in changes.items()}
        return [_merged(item, by_index[index]) if index in by_index else item for index, item in enumerate(base)]
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
