"""Getting a run its demonstrations. They always end up in its own folder, in our format."""

import logging
from pathlib import Path

from stable_baselines3.common.vec_env import VecEnv

from ..agents.demos.store import INDEX, DemonstrationError, Demonstrations
from .algorithms import find_algorithm
from .environments import find_environment
from .errors import InputError, as_input_error
from .evaluation.evaluate import Arena, evaluate
from .evaluation.players import Expert
from .runs.files import copy_folder
from .runs.folder import RunFolder
from .settings.run import Settings

log = logging.getLogger(__name__)


def check_demonstrations(settings: Settings, venv: VecEnv) -> None:
    """The quick refusals, before a new run writes anything."""
    source = settings.run.demos
    if not find_algorithm(settings.algorithm).imitates(settings.algo):
        if source:
            raise InputError(
                f"{settings.algorithm} would not use --demos. Choose --algo ppo_gail or bc, or leave them out."
            )
    elif source is None:
        Expert(venv, settings.environment)
    elif not Path(source).exists():
        raise InputError(
            f"There are no demonstrations at {source}. Record some: evaluate.py expert --env {settings.environment} --record DIR"
        )
    else:
        _open(Path(source), venv)


def provide_demonstrations(settings: Settings, folder: RunFolder, venv: VecEnv) -> Demonstrations | None:
    if not find_algorithm(settings.algorithm).imitates(settings.algo):
        return None
    if not folder.demos.exists():
        if settings.run.demos is None:
            _record(settings, folder)
        else:
            check_demonstrations(settings, venv)
            copy_folder(Path(settings.run.demos), folder.demos)
    demonstrations = _open(folder.demos, venv)
    log.info(f"Demonstrations: {len(demonstrations):,} steps in {len(demonstrations.episodes)} episodes.")
    return demonstrations


def _open(path: Path, venv: VecEnv) -> Demonstrations:
    if not (path / INDEX).exists():
        raise InputError(f"{path} holds no demonstrations: it has no {INDEX}. Give a folder that --record wrote.")
    with as_input_error(DemonstrationError):
        demonstrations = Demonstrations(path)
        demonstrations.check_fits(venv.observation_space, venv.action_space)
    return demonstrations


def _record(settings: Settings, folder: RunFolder) -> None:
    log.info(f"No --demos given: recording {settings.run.demo_episodes} episodes of the expert in {folder.demos}.")
    keys = folder.with_inputs(settings.environment, settings.env | settings.demo_env)
    arena = Arena(find_environment(settings.environment), keys, settings.algo["env_wrapper"])
    evaluate("expert", "expert", arena, settings.run.demo_episodes, settings.run.seed, record=folder.demos)
