"""Getting a run its demonstrations. They always end up in its own folder, in our format."""

import logging
from contextlib import nullcontext
from pathlib import Path

from stable_baselines3.common.vec_env import VecEnv

from ..agents.demos.foreign.convert import Source, minari_folder, recognise
from ..agents.demos.store import DATA, INDEX, DemonstrationError, Demonstrations
from .algorithms import find_algorithm
from .errors import InputError, as_input_error
from .evaluation.evaluate import Arena, evaluate
from .evaluation.players import Expert
from .plugins import require_extra
from .runs.files import copy_folder
from .runs.folder import RunFolder
from .settings.run import SERVER_KEYS, Settings
from .signals import immediate_signals

log = logging.getLogger(__name__)


def check_demonstrations(settings: Settings, venv: VecEnv) -> None:
    """The quick refusals, before a new run writes anything."""
    if not find_algorithm(settings.algorithm).imitates(settings.algo):
        if settings.run.demos:
            raise InputError(
                f"{settings.algorithm} would not use --demos. Choose --algo ppo_gail or bc, or leave them out."
            )
    elif settings.run.demos is None:
        Expert(venv, settings.environment)
    elif isinstance(source := _find(settings.run.demos, venv), Source):
        with as_input_error(DemonstrationError):
            next(source.episodes(venv.observation_space, venv.action_space), None)


def provide_demonstrations(settings: Settings, folder: RunFolder, venv: VecEnv) -> Demonstrations | None:
    if not find_algorithm(settings.algorithm).imitates(settings.algo):
        return None
    if folder.demos.exists():
        pass
    elif settings.run.demos is None:
        _record(settings, folder)
    elif isinstance(source := _find(settings.run.demos, venv), Source):
        log.info(f"Reading {settings.run.demos} as {source.format}.")
        with as_input_error(DemonstrationError):
            source.convert(folder.demos, venv.observation_space, venv.action_space)
    else:
        _warn_of_differences(source, settings)
        copy_folder(source.path, folder.demos)
    demonstrations = _open(folder.demos, venv)
    log.info(f"Demonstrations: {len(demonstrations):,} steps in {len(demonstrations.episodes):,} episodes.")
    return demonstrations


def _warn_of_differences(demonstrations: Demonstrations, settings: Settings) -> None:
    """They fit, and may be just what the user wants. But such keys as `env.expert_speed` cannot change them."""
    recorded, expected = demonstrations.source.get("env_settings", {}), settings.env | settings.demo_env
    keys = [key for key, value in recorded.items() if expected.get(key) != value and key not in SERVER_KEYS]
    if different := [f"env.{key}={recorded[key]}" for key in keys]:
        log.warning(f"These demonstrations were recorded with {', '.join(different)}, unlike this run's settings.")


def _find(name: str, venv: VecEnv) -> Demonstrations | Source:
    path = Path(name) if Path(name).exists() else minari_folder(name)
    if path is None:
        raise InputError(
            f"There are no demonstrations at {name}. Check the path, or make some: evaluate.py POLICY --record DIR"
        )
    if path.name in (INDEX, DATA):
        path = path.parent
    if (path / INDEX).exists() or (path / DATA).exists():
        return _open(path, venv)
    with as_input_error(DemonstrationError, OSError):
        source = recognise(path)
    if source.needs:
        require_extra(source.needs, "demos", f"Reading {source.format}")
    return source


def _open(path: Path, venv: VecEnv) -> Demonstrations:
    with as_input_error(DemonstrationError):
        demonstrations = Demonstrations(path)
        demonstrations.check_fits(venv)
    return demonstrations


def _record(settings: Settings, folder: RunFolder) -> None:
    log.info(f"No --demos given: recording {settings.run.demo_episodes} episodes of the expert in {folder.demos}.")
    keys = folder.with_inputs(settings.environment, settings.env | settings.demo_env)
    arena = Arena.of_run(settings, keys)
    with immediate_signals() if arena.servers else nullcontext():  # on servers it may take hours
        evaluate("expert", "expert", arena, settings.run.demo_episodes, settings.run.seed, record=folder.demos)
