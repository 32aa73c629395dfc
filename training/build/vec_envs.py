"""Make the VecEnv of a task: in this process, in worker processes, or on servers."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...envs.common.batch import BatchSimulator
from ...envs.common.threads import Splitter
from ...envs.spec import Keys, MakesBatch, MakesVectorEnv, RunsOnServers, TaskSpec
from ...wrappers.gym_vector import can_reset_at_once
from ...wrappers.replay import replayable
from ...wrappers.staged import StagedEnv, StagedSimulator
from ...wrappers.task_score import TaskMonitor
from ...wrappers.two_player.seated import is_two_player
from ...wrappers.two_player.turns import is_turn_based
from ...wrappers.vec.batch_vec_env import BatchVecEnv
from ...wrappers.vec.gym_vec_env import GymVecEnv
from ...wrappers.vec.subproc.handle import WorkerError
from ...wrappers.vec.subproc.vec_env import SubprocVecEnv
from ...wrappers.vec.vector_vec_env import VectorVecEnv
from ..common.errors import InputError, as_input_error
from ..config.run import RunSettings
from ..registry import find_task
from .envs import WrapperConfig, build_env, check_spaces, has_only_vectors, make_task_vector, task_settings

log = logging.getLogger(__name__)

NO_WRAPPERS = WrapperConfig(used_by="script")
NO_PARTIAL_RESET = (
    "{name} is in NextStep mode and cannot reset only some of its environments, so SB3 would learn from the idle step "
    "after each episode."
)
Stages = Sequence[Keys]  # each stage's changes to the `env.*` keys; empty if the run has no stages


def make_vec_env(
    name: str, n_envs: int = 1, workers: int = 0, seed: int | None = None, *, stages: Stages = (), **keys: Any
) -> VecEnv:
    """Make an SB3 `VecEnv` of a task, which reports episode returns. The keywords are the `env.*` keys.

    :param workers: the processes that share the environments; 0 uses this process. Each server always gets a worker.
    :param seed: environment i gets `seed + i` at the first reset.
    :param stages: the changes that each stage makes to the keys. `set_attr("stage", i)` moves to stage i.
    """
    venv = with_monitor(build_vec_env(find_task(name), keys, n_envs, workers=workers, stages=stages))
    if seed is not None:
        venv.seed(seed)
    return venv


def with_monitor(venv: VecEnv, info_keywords: Sequence[str] = ()) -> VecEnv:
    """Add episode returns to the infos, unless the simulator reports them itself or the game is turn-based."""
    if venv.has_attr("reports_episodes") or is_turn_based(venv):
        return venv
    return TaskMonitor(venv, info_keywords=tuple(info_keywords))


def build_vec_env(
    task: TaskSpec,
    keys: Keys,
    n_envs: int,
    wrappers: WrapperConfig = NO_WRAPPERS,
    workers: int = 0,
    stages: Stages = (),
    seeds_each: bool = False,
    **options: Any,
) -> VecEnv:
    """:param seeds_each: a seed must fix its episode in a batch of any size, which a vector with one RNG does not."""
    if not 0 <= workers <= n_envs or n_envs < 1:
        raise InputError(f"{workers} workers cannot share {n_envs} environments. Give each at least one.")
    env_fns: list[Any] = [partial(_staged_env, task, dict(keys), wrappers, stages)] * n_envs
    if isinstance(task, RunsOnServers) and (servers := task.servers(keys)):
        if len(servers) != n_envs:
            raise InputError(f"{len(servers)} servers cannot hold {n_envs} environments. Give one server for each.")
        # A server's client library can abort its process, so each server gets a worker.
        workers, keys = n_envs, {key: value for key, value in keys.items() if key != "render_mode"}
        server_keys = [task.on_servers(keys, slice(index, index + 1)) for index in range(n_envs)]
        env_fns = [partial(_in_process, task, own, wrappers, stages, 1) for own in server_keys]
        options["restart_fns"] = [partial(_after_restart, task, own, wrappers, stages) for own in server_keys]
        options["timeout_s"] = options.get("timeout_s", 0) + task.server_timeout_s(keys)
    elif seeds_each and has_only_vectors(task):
        if not workers:
            return _singly(task, dict(keys), wrappers, stages, n_envs)
    elif not workers:
        return _in_process(task, dict(keys), wrappers, stages, n_envs)
    elif isinstance(task, MakesBatch | MakesVectorEnv) and not wrappers:
        shares = np.array_split(np.arange(n_envs), workers)
        env_fns = [partial(_in_process, task, dict(keys), wrappers, stages, len(share)) for share in shares]
    try:
        return SubprocVecEnv(env_fns, workers=workers, **options)
    except WorkerError as error:
        if error.kind == InputError.__name__:
            raise InputError(error.summary) from error
        raise


def worker_options(run: RunSettings, n_envs: int) -> dict[str, Any]:
    """Return the keywords of `build_vec_env` that the `run.*` keys decide."""
    return {"workers": min(run.workers, n_envs), "timeout_s": run.worker_timeout, "max_restarts": run.worker_restarts}


def _replayable_env(task: TaskSpec, keys: Keys, wrappers: WrapperConfig) -> gym.Env:
    env = build_env(task, keys, wrappers)
    return env if wrappers.used_by == "baseline" else replayable(env)  # only training is ever resumed


def _staged_env(task: TaskSpec, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages) -> gym.Env:
    builders = [partial(_replayable_env, task, {**keys, **changes}, wrappers) for changes in stages or [{}]]
    return StagedEnv(builders) if len(builders) > 1 else builders[0]()


def _after_restart(task: Any, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages) -> VecEnv:
    task.restart_server(keys)
    return _in_process(task, keys, wrappers, stages, 1)


def _simulator(task: Any, keys: Keys, n_envs: int) -> BatchSimulator:
    with as_input_error(ValueError):
        return task.make_batch(task_settings(task, keys), n_envs)


def _in_process(task: TaskSpec, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages, n_envs: int) -> VecEnv:
    if isinstance(task, MakesBatch) and not wrappers:
        builders = [partial(_simulator, task, {**keys, **changes}, n_envs) for changes in stages or [{}]]
        return BatchVecEnv(StagedSimulator(builders) if len(builders) > 1 else builders[0]())
    if isinstance(task, MakesVectorEnv) and not wrappers and not stages:
        if (venv := _whole_vector(task, keys, wrappers, n_envs)) is not None:
            return venv
        log.warning(f"{NO_PARTIAL_RESET.format(name=task.name)} Its environments are stepped singly, which is slower.")
    return _singly(task, keys, wrappers, stages, n_envs)


def _whole_vector(task: TaskSpec, keys: dict[str, Any], wrappers: WrapperConfig, n_envs: int) -> VecEnv | None:
    """The task's own vector environment, or None if SB3 cannot step it as a whole."""
    with ExitStack() as unless_taken, as_input_error(ValueError):
        vector = unless_taken.enter_context(closing(make_task_vector(task, keys, n_envs)))
        if not can_reset_at_once(vector):
            return None
        venv = VectorVecEnv(vector, wrappers.mask_key)
        if is_two_player(venv):
            raise InputError(f"{task.name} is a vector of games for two. Name the game itself.")
        if wrappers.used_by == "network":
            check_spaces(venv, task.name)
        unless_taken.pop_all()
    return venv


def _singly(task: TaskSpec, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages, n_envs: int) -> VecEnv:
    with as_input_error(AssertionError, NotImplementedError, lead=f"SB3 cannot use {task.name}: "):
        venv = GymVecEnv([partial(_staged_env, task, keys, wrappers, stages)] * n_envs)
    if task.steps_in_threads and not wrappers and not stages:  # a user's wrappers may share state, such as an RNG
        venv.run_in_threads = Splitter(threads=0).run
    return venv
