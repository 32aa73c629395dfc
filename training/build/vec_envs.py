"""Building VecEnvs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...envs.common.batch import BatchSimulator
from ...envs.spec import Keys, MakesBatch, MakesVectorEnv, RunsOnServers, TaskSpec
from ...wrappers.replay import replayable
from ...wrappers.staged import StagedEnv, StagedSimulator
from ...wrappers.task_score import TaskMonitor
from ...wrappers.two_player.turns import is_turn_based
from ...wrappers.vec.batch_vec_env import BatchVecEnv
from ...wrappers.vec.gym_vec_env import GymVecEnv
from ...wrappers.vec.subproc.handle import WorkerError
from ...wrappers.vec.subproc.vec_env import SubprocVecEnv
from ...wrappers.vec.vector_vec_env import VectorVecEnv
from ..common.errors import InputError, as_input_error
from ..config.run import RunSettings
from ..registry import find_task
from .envs import WrapperConfig, build_env, task_settings

NO_WRAPPERS = WrapperConfig(reader="script")
Stages = Sequence[Keys]  # the changes that each makes to the keys; empty if the run has no stages


def make_vec_env(
    name: str, n_envs: int = 1, workers: int = 0, seed: int | None = None, *, stages: Stages = (), **keys: Any
) -> VecEnv:
    """An SB3 `VecEnv` that reports episode returns. The keywords are the `env.*` keys.

    :param workers: processes that share the environments; 0 stays in this one. With servers, each has one.
    :param seed: environment i gets `seed + i` at the first reset.
    :param stages: the changes that each stage makes to the keys. `set_attr("stage", i)` moves to stage i.
    """
    venv = with_monitor(build_vec_env(find_task(name), keys, n_envs, workers=workers, stages=stages))
    if seed is not None:
        venv.seed(seed)
    return venv


def with_monitor(venv: VecEnv, info_keywords: Sequence[str] = ()) -> VecEnv:
    """With episodes' returns in its infos. Some simulators report their own, and a game in turns has none."""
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
    **options: Any,
) -> VecEnv:
    if not 0 <= workers <= n_envs or n_envs < 1:
        raise InputError(
            f"{workers} workers cannot share {n_envs} environments. Give at least one environment to each."
        )
    env_fns: list[Any] = [partial(_staged_env, task, dict(keys), wrappers, stages)] * n_envs
    if isinstance(task, RunsOnServers) and (servers := task.servers(keys)):
        if len(servers) != n_envs:
            raise InputError(
                f"{len(servers)} servers hold {len(servers)} environments, not {n_envs}. Give one for each."
            )
        # A client can abort its process, so each has a worker.
        workers, keys = n_envs, {key: value for key, value in keys.items() if key != "render_mode"}
        each = [task.on_servers(keys, slice(index, index + 1)) for index in range(n_envs)]
        env_fns = [partial(_in_process, task, own, wrappers, stages, 1) for own in each]
        options["restart_fns"] = [partial(_restarted, task, own, wrappers, stages) for own in each]
        options["timeout_s"] = options.get("timeout_s", 0) + task.server_timeout_s(keys)
    elif not workers:
        return _in_process(task, dict(keys), wrappers, stages, n_envs)
    elif _is_batched(task, wrappers):
        shares = np.array_split(np.arange(n_envs), workers)
        env_fns = [partial(_in_process, task, dict(keys), wrappers, stages, len(share)) for share in shares]
    try:
        return SubprocVecEnv(env_fns, workers=workers, **options)
    except WorkerError as error:
        if error.kind == InputError.__name__:
            raise InputError(error.summary) from error
        raise


def worker_options(run: RunSettings, n_envs: int) -> dict[str, Any]:
    """Keywords of `build_vec_env`."""
    return {"workers": min(run.workers, n_envs), "timeout_s": run.worker_timeout, "max_restarts": run.worker_restarts}


def _replayable_env(task: TaskSpec, keys: Keys, wrappers: WrapperConfig) -> gym.Env:
    env = build_env(task, keys, wrappers)
    return replayable(env) if wrappers.reader != "nobody" else env  # a baseline is never resumed


def _staged_env(task: TaskSpec, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages) -> gym.Env:
    builders = [partial(_replayable_env, task, {**keys, **changes}, wrappers) for changes in stages or [{}]]
    return StagedEnv(builders) if len(builders) > 1 else builders[0]()


def _restarted(task: Any, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages) -> VecEnv:
    task.restart_server(keys)
    return _in_process(task, keys, wrappers, stages, 1)


def _is_batched(task: TaskSpec, wrappers: WrapperConfig) -> bool:
    return isinstance(task, MakesBatch | MakesVectorEnv) and not wrappers


def _simulator(task: Any, keys: Keys, n_envs: int) -> BatchSimulator:
    with as_input_error(ValueError):
        return task.make_batch(task_settings(task, keys), n_envs)


def _in_process(task: TaskSpec, keys: dict[str, Any], wrappers: WrapperConfig, stages: Stages, n_envs: int) -> VecEnv:
    if isinstance(task, MakesBatch) and not wrappers:
        builders = [partial(_simulator, task, {**keys, **changes}, n_envs) for changes in stages or [{}]]
        return BatchVecEnv(StagedSimulator(builders) if len(builders) > 1 else builders[0]())
    if isinstance(task, MakesVectorEnv) and not wrappers and not stages:
        with as_input_error(ValueError):
            return VectorVecEnv(task.make_vector_env(task_settings(task, keys), n_envs))
    with as_input_error(AssertionError, NotImplementedError, lead=f"SB3 cannot use {task.name}: "):
        return GymVecEnv([partial(_staged_env, task, keys, wrappers, stages)] * n_envs)
