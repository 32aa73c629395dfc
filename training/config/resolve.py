"""From a recipe, its preset, the user's file and flags, in rising rank, to checked `Settings`."""

import logging
from pathlib import Path
from typing import Any

from ...envs.driving.server_settings import identity
from ..algorithms import find_algorithm
from ..common.errors import InputError
from ..environments import find_environment
from ..environments.atari import ATARI, gymnasium_atari_id, preprocesses_frames
from .algo import PolicySettings, wrapper_names
from .checking import check, usual_spelling
from .layers import NAMES, Layer, key_paths, read_config, settle
from .migration import migrated
from .recipes import recipe_layers
from .run import CHANGEABLE, ENV_SECTIONS, SECTIONS, SERVER_KEYS, Settings
from .zoo import require_zoo_wrappers, under_zoo_entry

log = logging.getLogger(__name__)


def resolve(
    algo: str | None,
    env: str | None,
    preset: str | None = None,
    config: str | Path | None = None,
    changes: Layer | None = None,
) -> Settings:
    """`changes` has keys such as "algo.gamma"."""
    file = read_config(config, env)
    algo, env = algo or file.names.get("algorithm"), env or file.names.get("environment")
    if not algo or not env:
        raise InputError("Name an algorithm and an environment, as in --algo ppo_gail --env carla. --list shows them.")
    wraps_frames = preprocesses_frames(_users_wrappers([file.values, changes or {}]))
    if file.zoo_entry or wraps_frames:  # then the wrappers prepare an Atari game's frames, and our own task must not
        env = gymnasium_atari_id(env) or env
    algorithm, environment = find_algorithm(algo), find_environment(env)
    if wraps_frames and environment.name == ATARI.name:
        raise InputError(
            f"--env {env} prepares its own frames, so they cannot go through an Atari wrapper too. "
            "Name the game by its Gymnasium id, as in --env PongNoFrameskip-v4."
        )
    preset = (preset or file.names.get("preset") or "default").strip().lower()
    splits = {"eval_env": environment.validation, "demo_env": environment.demonstration}
    recipe = recipe_layers(algorithm.name, environment.name, preset)
    if file.zoo_entry:
        log.info(f"Using the entry {file.zoo_entry!r} of the rl-zoo3 file {config}.")
        recipe = under_zoo_entry(recipe, algorithm.settings_model())
    names = {"algorithm": algorithm.name, "environment": environment.name, "preset": preset}
    settings = _fit_to_servers(names, [splits, *recipe], [file.values, {"env": environment.named_keys}, changes or {}])
    require_zoo_wrappers(settings.algo)
    return settings


def _users_wrappers(layers: list[Layer]) -> list[str]:
    """The classes in `algo.env_wrapper`. They help to choose the task, so they are read before the other keys."""
    given = [
        value
        for layer in layers
        for path, value in key_paths(layer)
        if [usual_spelling(key, ("algo", "env_wrapper")) for key in path] == ["algo", "env_wrapper"]
    ]
    return wrapper_names(check(PolicySettings, {"env_wrapper": given[-1]}, "algo").env_wrapper) if given else []


def as_stored(config: Path) -> Settings:
    """A run's own file, with no recipe under it: today's may set keys that the run never had."""
    file = read_config(config, None)
    if not all(map(file.names.get, NAMES)):
        return resolve(None, None, config=config)
    values = {key: value for key, value in migrated({**file.names, **file.values}).items() if key not in NAMES}
    return _checked_servers(settle(file.names, [values]))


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
    settings, environment = settle(names, recipe, own), find_environment(names["environment"])
    if count := len(environment.servers(settings.env)):
        usual = settle(names, recipe)
        fitted: dict[str, Any] = {"run.n_envs": count, "run.workers": count}
        if "n_steps" in usual.algo:
            fitted["algo.n_steps"] = max(usual.algo["n_steps"] * usual.run.n_envs // count, 2)
        if not environment.servers(settings.eval_env):
            fitted |= {"run.eval_every": 0, "run.video_every": 0}
        settings = settle(names, [*recipe, fitted], own)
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
    own = [read_config(config, settings.environment).values, changes]
    amended = settle({name: stored[name] for name in NAMES}, [{key: stored[key] for key in SECTIONS}], own)
    environment = find_environment(settings.environment)
    if (before := environment.simulator(settings.env)) != (after := environment.simulator(amended.env)):
        raise InputError(f"A resumed run cannot move from the {before} simulator to the {after} one. Use --init-from.")
    return _checked_servers(amended)


def resumed(
    stored: Settings, algo: str | None, env: str | None, preset: str | None, config: str | Path | None, changes: Layer
) -> Settings:
    """The settings with which a run goes on. The command may repeat whatever started it, in any spelling."""
    environment = find_environment(env, like=stored.environment) if env else None
    names = {
        "algorithm": find_algorithm(algo).name if algo else stored.algorithm,
        "environment": environment.name if environment else stored.environment,
        "preset": (preset or stored.preset).strip().lower(),
    }
    refuse_fixed_changes(stored, amend(stored, {}).model_copy(update=names))
    named_keys = {f"env.{key}": value for key, value in environment.named_keys.items()} if environment else {}
    wanted = amend(stored, {**named_keys, **changes}, config)
    refuse_fixed_changes(stored, wanted)
    return wanted


def refuse_fixed_changes(stored: Settings, wanted: Settings) -> None:
    before, after = amend(stored, {}).flat(), wanted.flat()
    changed = [key for key in before | after if before.get(key) != after.get(key) and key not in CHANGEABLE]
    if changed:
        details = ", ".join(f"{key} (from {before.get(key)} to {after.get(key)})" for key in changed)
        raise InputError(
            f"A resumed run cannot change {details}. Leave it as it was, or start a new run with --init-from."
        )
