"""From a recipe, its preset, the user's file and flags, in rising rank, to checked `Settings`."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...envs.driving.server.address import identity
from ..algorithms import find_algorithm
from ..environment_kinds import Environment
from ..environments import find_environment
from ..errors import InputError, nearest, user_path
from .algo import AlgorithmSettings
from .checking import check, usual_spelling
from .recipes import all_recipes, recipe_layers
from .run import CHANGEABLE, ENV_SECTIONS, SECTIONS, SERVER_KEYS, RunSettings, Settings
from .text import parse_python_literal, read_yaml
from .zoo import from_zoo, is_zoo_file

NAMES = ("algorithm", "environment", "preset")
_PYTHON_VALUED = ("policy_kwargs", "normalize", "replay_buffer_kwargs", "rollout_buffer_kwargs")
_GROUPS = ("curriculum", "gan", "gail_network", "league")  # of algo keys that are all ours
Layer = Mapping[str, Any]


def resolve(
    algo: str | None,
    env: str | None,
    preset: str | None = None,
    config: str | Path | None = None,
    changes: Layer | None = None,
) -> Settings:
    """`changes` has keys such as "algo.gamma"."""
    file = _read_config(config, env)
    algo, env = algo or file.names.get("algorithm"), env or file.names.get("environment")
    if not algo or not env:
        raise InputError("Name an algorithm and an environment, as in --algo ppo_gail --env carla. --list shows them.")
    algorithm, environment = find_algorithm(algo), find_environment(env)
    preset = (preset or file.names.get("preset") or "default").strip().lower()
    splits = {"eval_env": environment.validation, "demo_env": environment.demonstration}
    recipe = recipe_layers(algorithm.name, environment.name, preset)
    if file.is_zoo and algorithm.name == "ppo":  # the zoo's entries were tuned on top of SB3's own defaults
        recipe = [{"algo.distribution": "gaussian"}]
    names = {"algorithm": algorithm.name, "environment": environment.name, "preset": preset}
    return _fit_to_servers(names, [splits, *recipe], [file.values, {"env": environment.named_keys}, changes or {}])


def as_stored(config: Path) -> Settings:
    """A run's own file, with no recipe under it: today's may set keys that the run never had."""
    file = _read_config(config, None)
    if not all(map(file.names.get, NAMES)):
        return resolve(None, None, config=config)
    return _checked_servers(_settle(file.names, [file.values]))


def continued(teacher: Settings, changes: Layer) -> Settings:
    """For a new run that is like another, but for its servers and the keys that belong to that one run."""
    stored, fresh = teacher.model_dump(), resolve(teacher.algorithm, teacher.environment, teacher.preset).model_dump()
    for section in ENV_SECTIONS:
        fresh[section] |= {key: value for key, value in stored[section].items() if key not in SERVER_KEYS}
    fresh["algo"], fresh["run"]["n_envs"] = stored["algo"], teacher.run.n_envs
    fresh["run"]["workers"] = min(fresh["run"]["workers"], teacher.run.n_envs)
    return _fit_to_servers({name: stored[name] for name in NAMES}, [{key: fresh[key] for key in SECTIONS}], [changes])


def _fit_to_servers(names: dict[str, str], recipe: list[Layer], own: list[Layer]) -> Settings:
    """Servers set the number of environments. A rollout keeps its size, and validation needs servers of its own."""
    settings, environment = _settle(names, [*recipe, *own]), find_environment(names["environment"])
    if count := len(environment.servers(settings.env)):
        usual = _settle(names, recipe)
        fitted: dict[str, Any] = {"run.n_envs": count, "run.workers": count}
        if "n_steps" in usual.algo:
            fitted["algo.n_steps"] = max(usual.algo["n_steps"] * usual.run.n_envs // count, 2)
        if not environment.servers(settings.eval_env):
            fitted |= {"run.eval_every": 0, "run.video_every": 0}
        settings = _settle(names, [*recipe, fitted, *own])
    return _checked_servers(settings)


def _checked_servers(settings: Settings) -> Settings:
    environment = find_environment(settings.environment)
    servers = environment.servers(settings.env)
    if servers and len(servers) != settings.run.n_envs:
        raise InputError(
            f"The run has {settings.run.n_envs} environments, and a server holds one, but there are {len(servers)}. "
            "Give as many servers; or start a new run, with no --n-envs, from this one's networks with --init-from."
        )
    validating = environment.servers(settings.env | settings.eval_env)
    if shared := [server for server in validating if identity(server) in map(identity, servers)]:
        raise InputError(f"The server at {shared[0]} cannot both train and validate. Give --eval-server another one.")
    return settings


def amend(settings: Settings, changes: Layer, config: str | Path | None = None) -> Settings:
    stored = settings.model_dump()
    layers = [
        {section: stored[section] for section in SECTIONS},
        _read_config(config, settings.environment).values,
        changes,
    ]
    amended = _settle({name: stored[name] for name in NAMES}, layers)
    environment = find_environment(settings.environment)
    if (before := environment.simulator(settings.env)) != (after := environment.simulator(amended.env)):
        raise InputError(f"A resumed run cannot move from the {before} simulator to the {after} one. Use --init-from.")
    return _checked_servers(amended)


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
        testing = ({} if for_match else settings.eval_env) | dict(environment.test)
        base = settings.env | (settings.demo_env if for_recording else testing)
    keys = {}
    for path, value in _paths(changes):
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
    for path, value in _paths(changes):
        (algo if usual_spelling(path[0], SECTIONS) == "algo" else others)[".".join(path)] = value
    return algo, others


def for_acting(settings: Settings, changes: Layer, trained: Settings) -> Settings:
    """With changes to those of its algorithm's keys that need no new training. `trained` has had none."""
    free = find_algorithm(settings.algorithm).acting_keys
    for path, _ in _paths(changes):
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


def refuse_fixed_changes(stored: Settings, wanted: Settings) -> None:
    before, after = amend(stored, {}).flat(), wanted.flat()
    changed = [key for key in before | after if before.get(key) != after.get(key) and key not in CHANGEABLE]
    if changed:
        details = ", ".join(f"{key} (from {before.get(key)} to {after.get(key)})" for key in changed)
        raise InputError(
            f"A resumed run cannot change {details}. Leave it as it was, or start a new run with --init-from."
        )


class _File(NamedTuple):
    names: dict[str, str]  # of the algorithm, the environment and the preset
    values: Layer
    is_zoo: bool = False


def _read_config(config: str | Path | None, env: str | None) -> _File:
    content = {} if config is None else read_yaml(user_path(config))
    if is_zoo_file(content):
        return _File({}, from_zoo(content, env), is_zoo=True)
    names, values = {}, {}
    for key, value in content.items():
        spelled = usual_spelling(key, (*NAMES, *SECTIONS))
        if isinstance(value, str):
            spelled = {"algo": "algorithm", "env": "environment"}.get(spelled, spelled)
        if spelled in NAMES:
            names[spelled] = "" if value is None else str(value)
        else:
            values[key] = value
    return _File(names, values)


def _settle(names: dict[str, str], layers: list[Layer]) -> Settings:
    environment, algo_model = (
        find_environment(names["environment"]),
        find_algorithm(names["algorithm"]).settings_model(),
    )
    known = dict.fromkeys(SECTIONS, environment.keys) | {
        "algo": algo_model.model_fields,
        "run": RunSettings.model_fields,
    }
    values: dict[str, Any] = {section: {} for section in SECTIONS}
    for layer in layers:
        for path, value in _paths(layer):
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
                value = _respelled(value, environment.keys)
            values[section] = _merged(values[section], {key: value})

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


def _paths(layer: Layer) -> list[tuple[list[str], Any]]:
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
