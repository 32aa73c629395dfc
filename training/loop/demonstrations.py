"""Recording, copying or merging demonstrations into a run's own folder, in our format."""

import json
import logging
import shlex
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...agents.demos.foreign.convert import Source, detect_format, merge, minari_folder
from ...agents.demos.foreign.hgail import HGAIL_ENV_KEYS, HGAIL_FORMAT
from ...agents.demos.store import (
    DATA,
    INDEX,
    DemonstrationError,
    DemonstrationMismatch,
    Demonstrations,
    DemonstrationWriter,
    read_index,
)
from ...envs.common.cache import MAX_ENTRY_MB, Cache
from ...envs.spec import MakesBatch
from ..common.errors import InputError, as_input_error
from ..common.plugins import require_extra
from ..common.seeds import first_seed
from ..common.signals import immediate_signals
from ..config.evaluating import env_keys_for, recipe_env_keys
from ..config.migration import migrated_env_keys, migrated_recording
from ..config.plan import Plan
from ..evaluation.eval_config import EvalConfig
from ..evaluation.evaluate import evaluate
from ..evaluation.recording import check_action_range, record_episodes
from ..registry import ALGORITHM_NAMES, COMBINATIONS
from ..runs.files import copy_folder, write_folder
from ..runs.folder import RunFolder
from .expert import TaskExpert, TrainedExpert

log = logging.getLogger(__name__)

CHECKED_STEPS = 256  # evenly spread steps of a store, whose actions are checked against the bounds
_SOURCES = [Path(__file__).parents[2] / folder for folder in ("envs", "wrappers", "agents", "training")]
_CACHE = Cache(*_SOURCES, packages=("gymnasium", "stable-baselines3", "lmdb", "zstandard"))


def check_demonstrations(plan: Plan, venv: VecEnv, expert: TaskExpert) -> None:
    """Refuse demonstrations that a new run cannot use, before it writes anything."""
    if not plan.needs_demonstrations:
        if plan.run.demos:
            raise InputError(
                f"{plan.algorithm.name} would not use --demos. "
                f"Choose one that imitates, such as {' or '.join(COMBINATIONS)}, or leave them out."
            )
        if plan.run.best_by == "likeness":
            raise InputError(f"{plan.algorithm.name} has no demonstrations to be like. Set run.best_by=task.")
        return
    if not (sources := _sources(plan)):
        expert.predictor(venv)
    if len(sources) < len(plan.run.demo_paths):
        log.warning("--demos names the same demonstrations more than once. Their episodes are used only once.")
    for source in sources:
        if isinstance(source, Source):
            log.info(f"Reading {source.path} as {source.format}.")
            with _refusals(plan):
                source.check(venv.observation_space, venv.action_space)
        else:
            store = _open(source, plan, venv)
            sample = store.read(np.unique(np.linspace(0, len(store) - 1, CHECKED_STEPS, dtype=int)))
            check_action_range(sample.actions, venv.action_space, f"The demonstrations in {source} have")
            _log_different_settings(store, plan)


def provide_demonstrations(plan: Plan, folder: RunFolder, venv: VecEnv, expert: TaskExpert) -> Demonstrations | None:
    """Open the run's own demonstrations, after recording, copying or merging them if it has none yet."""
    if not plan.needs_demonstrations:
        return None
    if not folder.demos.exists():
        match _sources(plan):
            case [] if isinstance(expert, TrainedExpert):
                _record_policy(expert, folder)
            case []:
                _record_task_expert(plan, folder)
            case [Path() as path] if not any(map(plan.task.failure, read_index(path)["episodes"])):
                copy_folder(path, folder.demos, names=(INDEX, DATA))
            case found:
                sources = [each if isinstance(each, Source) else _open(each, plan, venv) for each in found]
                with _refusals(plan):
                    merge(sources, folder.demos, venv.observation_space, venv.action_space, plan.task.failure)
    demonstrations = _open(folder.demos, plan, venv)
    log.info(f"Demonstrations: {len(demonstrations):,} steps in {len(demonstrations.episodes):,} episodes.")
    return demonstrations


def recorded_keys(name: str, task_name: str) -> list[dict[str, Any]]:
    """The `env.*` keys with which these demonstrations were made, as far as they tell: a dict for each source in them.

    Demonstrations that cannot be read tell nothing here; `check_demonstrations` reports them.
    """

    def keys_of(source: dict[str, Any]) -> list[dict[str, Any]]:
        if "merged" in source:
            return [keys for part in source["merged"] for keys in keys_of(part)]
        return [HGAIL_ENV_KEYS if source.get("format") == HGAIL_FORMAT else migrated_env_keys(source, task_name)]

    with suppress(InputError, OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        found = _find(name)
        return keys_of({"format": found.format} if isinstance(found, Source) else read_index(found)["source"])
    return []


def _log_different_settings(demonstrations: Demonstrations, plan: Plan) -> None:
    """Such demonstrations may be just what the user wants, but keys such as `env.expert_speed` cannot change them."""
    expected = plan.env | plan.settings.demo_env
    recorded = migrated_recording(demonstrations.source.get("env_settings", {}), expected)
    keys = [key for key, value in recorded.items() if expected.get(key) != value and key not in plan.task.machine_keys]
    if different := ", ".join(f"env.{key}={recorded[key]}" for key in keys):
        log.info(f"The demonstrations in {demonstrations.path} were recorded with {different}, unlike this run.")


def _sources(plan: Plan) -> list[Path | Source]:
    """What `run.demos` names. Demonstrations that it names twice, in any spelling, are listed once."""
    found = map(_find, plan.run.demo_paths)
    return list({(each.path if isinstance(each, Source) else each).resolve(): each for each in found}.values())


def _find(name: str) -> Path | Source:
    """The folder of a store in our format, or else a reader of another format."""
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
        usual = recipe_env_keys(task, preset, "recording", plan.env)
    except InputError:  # only this algorithm has that preset
        preset, usual = "default", recipe_env_keys(task, None, "recording", plan.env)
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


def _record_policy(expert: TrainedExpert, folder: RunFolder) -> None:
    """The episodes hold the learner's observations, whatever the expert itself observes."""
    run, task = expert.plan.run, expert.plan.task
    config = EvalConfig.for_run(expert.env_plan(folder, "recording"), folder, "recording")
    log.info(f"No --demos given: recording {run.demo_episodes} episodes of {expert.name} in {folder.demos}.")
    with ExitStack() as stack:
        if config.servers:  # it may take hours
            stack.enter_context(immediate_signals())
        venv = stack.enter_context(config.open(min(run.demo_episodes, config.batch_size)))
        source = {"policy": expert.name, "env": task.name, "env_settings": env_keys_for(expert.plan, "recording")}
        with DemonstrationWriter(folder.demos, venv.observation_space, venv.action_space, source, task.failure) as out:
            record_episodes(expert.predictor(venv), venv, out, run.demo_episodes, first_seed(run.seed, "demonstration"))


def _record_task_expert(plan: Plan, folder: RunFolder) -> None:
    n_episodes, seed = plan.run.demo_episodes, plan.run.seed
    eval_config = EvalConfig.for_run(plan, folder, "recording")
    # Only a user's algorithm or method may read the recorded rewards. Without one, a new reward needs no new recording.
    if plan.algorithm.name in ALGORITHM_NAMES and not plan.settings.algo.get("methods"):
        eval_config = eval_config._replace(keys={**eval_config.keys, **plan.task.builtin_reward(eval_config.keys)})
    deciding = {name: value for name, value in eval_config.keys.items() if name not in plan.task.machine_keys}
    key = [plan.task.name, deciding, n_episodes, seed]
    is_repeatable = plan.task.is_reproducible(eval_config.keys) and not eval_config.wrappers
    if is_repeatable and (kept := _CACHE.load(key)):
        log.info(f"No --demos given: copying {n_episodes} episodes of the expert from the cache to {folder.demos}.")
        write_folder(folder.demos, {name: content.tobytes() for name, content in kept.items()})
        return
    log.info(f"No --demos given: recording {n_episodes} episodes of the expert in {folder.demos}.")
    with immediate_signals() if eval_config.servers else nullcontext():  # on servers it may take hours
        evaluate("expert", "expert", eval_config, n_episodes, seed, record=folder.demos, with_summary=False)
    if is_repeatable and (folder.demos / DATA).stat().st_size < MAX_ENTRY_MB << 20:
        _CACHE.save(key, {name: np.fromfile(folder.demos / name, np.uint8) for name in (INDEX, DATA)})
