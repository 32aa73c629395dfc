"""Getting a run its demonstrations. They always end up in its own folder, in our format."""

import json
import logging
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...agents.demos.foreign.convert import Source, detect_format, minari_folder
from ...agents.demos.store import DATA, INDEX, DemonstrationError, DemonstrationMismatch, Demonstrations
from ...envs.common.cache import MAX_ENTRY_MB, Cache
from ...envs.spec import MakesBatch
from ..common.errors import InputError, as_input_error
from ..common.plugins import require_extra
from ..common.signals import immediate_signals
from ..config.evaluating import recipe_env_keys
from ..config.migration import migrated_recording
from ..config.plan import Plan
from ..evaluation.eval_config import EvalConfig
from ..evaluation.evaluate import evaluate
from ..evaluation.predictors import Expert
from ..evaluation.recording import check_action_range
from ..registry import COMBINATIONS
from ..runs.files import copy_folder, write_folder
from ..runs.folder import RunFolder

log = logging.getLogger(__name__)

CHECKED_STEPS = 256  # of a store, spread evenly, for actions in other units
_SOURCES = [Path(__file__).parents[2] / folder for folder in ("envs", "wrappers", "agents", "training")]
_CACHE = Cache(*_SOURCES, packages=("gymnasium", "stable-baselines3", "lmdb", "zstandard"))


def check_demonstrations(plan: Plan, venv: VecEnv) -> None:
    """The quick refusals, before a new run writes anything."""
    if not plan.needs_demonstrations:
        if plan.run.demos:
            raise InputError(
                f"{plan.algorithm.name} would not use --demos. "
                f"Choose one that imitates, such as {' or '.join(COMBINATIONS)}, or leave them out."
            )
        if plan.run.best_by == "likeness":
            raise InputError(f"{plan.algorithm.name} has no demonstrations to be like. Set run.best_by=task.")
    elif plan.run.demos is None:
        Expert(venv, plan.task.name)
    elif isinstance(source := _find(plan.run.demos), Source):
        with _refusals(plan):
            source.check(venv.observation_space, venv.action_space)
    else:
        demonstrations = _open(source, plan, venv)
        sample = demonstrations.read(np.unique(np.linspace(0, len(demonstrations) - 1, CHECKED_STEPS, dtype=int)))
        check_action_range(sample.actions, venv.action_space, f"The demonstrations in {source} have")
        _note_differences(demonstrations, plan)


def provide_demonstrations(plan: Plan, folder: RunFolder, venv: VecEnv) -> Demonstrations | None:
    if not plan.needs_demonstrations:
        return None
    if folder.demos.exists():
        pass
    elif plan.run.demos is None:
        _record(plan, folder)
    elif isinstance(source := _find(plan.run.demos), Source):
        log.info(f"Reading {plan.run.demos} as {source.format}.")
        with _refusals(plan):
            source.convert(folder.demos, venv.observation_space, venv.action_space)
    else:
        copy_folder(source, folder.demos, names=(INDEX, DATA))
    demonstrations = _open(folder.demos, plan, venv)
    log.info(f"Demonstrations: {len(demonstrations):,} steps in {len(demonstrations.episodes):,} episodes.")
    return demonstrations


def _note_differences(demonstrations: Demonstrations, plan: Plan) -> None:
    """They fit, and may be just what the user wants. But such keys as `env.expert_speed` cannot change them."""
    expected = plan.env | plan.settings.demo_env
    recorded = migrated_recording(demonstrations.source.get("env_settings", {}), expected)
    keys = [key for key, value in recorded.items() if expected.get(key) != value and key not in plan.task.machine_keys]
    if different := [f"env.{key}={recorded[key]}" for key in keys]:
        log.info(f"These demonstrations were recorded with {', '.join(different)}, unlike this run's settings.")


def _find(name: str) -> Path | Source:
    """The folder of a store of ours, or what reads another format."""
    path = Path(name) if Path(name).exists() else minari_folder(name)
    if path is None:
        raise InputError(
            f"There are no demonstrations at {name}. Check the path, or make some: evaluate.py POLICY --record DIR"
        )
    if path.name in (INDEX, DATA):
        path = path.parent
    if (path / INDEX).exists() or (path / DATA).exists():
        return path
    with as_input_error(DemonstrationError, OSError):
        source = detect_format(path)
    if source.needs:
        require_extra(source.needs, "demos", f"Reading {source.format}")
    return source


@contextmanager
def _refusals(plan: Plan) -> Iterator[None]:
    with as_input_error(DemonstrationError):
        try:
            yield
        except DemonstrationMismatch as error:
            if not isinstance(plan.task, MakesBatch):
                raise
            raise InputError(f"{error} Leave out --demos, or run: {_recording_command(plan)}") from None


def _recording_command(plan: Plan) -> str:
    task, preset = plan.task, plan.settings.preset
    try:
        usual = recipe_env_keys(task, preset, "recording")
    except InputError:  # only this algorithm has that preset
        preset, usual = "default", recipe_env_keys(task, None, "recording")
    wanted = plan.env | plan.settings.demo_env
    changes = [f"env.{key}={json.dumps(value)}" for key, value in wanted.items() if value != usual[key]]
    words = ["python", "evaluate.py", "expert", "--env", task.name]
    if preset != "default":
        words += ["--preset", preset]
    words += ["--episodes", str(plan.run.demo_episodes), *(["--set", *changes] if changes else [])]
    return shlex.join([*words, "--record", "demos-" + preset])


def _open(path: Path, plan: Plan, venv: VecEnv) -> Demonstrations:
    with _refusals(plan):
        demonstrations = Demonstrations(path)
        demonstrations.check_fits(venv)
    return demonstrations


def _record(plan: Plan, folder: RunFolder) -> None:
    n_episodes, seed = plan.run.demo_episodes, plan.run.seed
    eval_config = EvalConfig.for_run(plan, folder, "recording")
    key, is_repeatable = (
        [plan.task.name, eval_config.keys, n_episodes, seed],
        plan.task.is_reproducible(eval_config.keys) and not eval_config.wrappers,
    )
    if is_repeatable and (kept := _CACHE.load(key)):
        log.info(f"No --demos given: copying {n_episodes} episodes of the expert from the cache to {folder.demos}.")
        write_folder(folder.demos, {name: content.tobytes() for name, content in kept.items()})
        return
    log.info(f"No --demos given: recording {n_episodes} episodes of the expert in {folder.demos}.")
    with immediate_signals() if eval_config.servers else nullcontext():  # on servers it may take hours
        evaluate("expert", "expert", eval_config, n_episodes, seed, record=folder.demos)
    if is_repeatable and (folder.demos / DATA).stat().st_size < MAX_ENTRY_MB << 20:
        _CACHE.save(key, {name: np.fromfile(folder.demos / name, np.uint8) for name in (INDEX, DATA)})
