"""Building VecEnvs."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from ...wrappers.replay import replayable
from ...wrappers.staged import StagedEnv, StagedSimulator
from ...wrappers.task_score import TaskMonitor
from ...wrappers.two_player.turns import is_in_turns
from ...wrappers.vec.batch_vec_env import BatchVecEnv
from ...wrappers.vec.gym_vec_env import GymVecEnv
from ...wrappers.vec.subproc.handle import WorkerError
from ...wrappers.vec.subproc.vec_env import SubprocVecEnv
from ...wrappers.vec.vector_vec_env import VectorVecEnv
from ..common.errors import InputError, as_input_error
from ..config.run import RunSettings
from ..environments import find_environment
from ..environments.atari import Arcade
from ..environments.driving import Driving
from ..environments.kinds import Keys, Simulated
from .envs import Wrapping, build_env

NO_WRAPPERS = Wrapping(reader="script")
Stages = Sequence[Keys]  # the changes that each makes to the keys; none, with no curriculum


def make_vec_env(
    name: str, n_envs: int = 1, workers: int = 0, seed: int | None = None, *, stages: Stages = (), **keys: Any
) -> VecEnv:
    """An SB3 `VecEnv` that reports episode returns. The keywords are the `env.*` keys.

    :param workers: processes that share the environments; 0 stays in this one. With servers, each has one.
    :param seed: environment i gets `seed + i` at the first reset.
    :param stages: for a `Curriculum`, the changes that each stage makes to the keys.
    """
    venv = monitored(build_vec_env(name, keys, n_envs, workers=workers, stages=stages))
    if seed is not None:
        venv.seed(seed)
    return venv


def monitored(venv: VecEnv, info_keywords: Sequence[str] = ()) -> VecEnv:
    """With episodes' returns in its infos. Atari tells its own; a game in turns has none until a side is taken."""
    if venv.has_attr("reports_episodes") or is_in_turns(venv):
        return venv
    return TaskMonitor(venv, info_keywords=tuple(info_keywords))


def build_vec_env(
    name: str,
    keys: Keys,
    n_envs: int,
    wrappers: Wrapping = NO_WRAPPERS,
    workers: int = 0,
    stages: Stages = (),
    **options: Any,
) -> VecEnv:
    if not 0 <= workers <= n_envs or n_envs < 1:
        raise InputError(
            f"{workers} workers cannot share {n_envs} environments. Give at least one environment to each."
        )
    environment = find_environment(name)
    env_fns: list[Any] = [partial(_staged_env, name, dict(keys), wrappers, stages)] * n_envs
    if isinstance(environment, Driving) and (servers := environment.servers(keys)):
        if len(servers) != n_envs:
            raise InputError(
                f"{len(servers)} servers hold {len(servers)} environments, not {n_envs}. Give one for each."
            )
        # A client can abort its process, so each has a worker.
        workers, keys = n_envs, {key: value for key, value in keys.items() if key != "render_mode"}
        each = [environment.on_servers(keys, slice(index, index + 1)) for index in range(n_envs)]
        env_fns = [partial(_in_process, name, own, wrappers, stages, 1) for own in each]
        options["restart_fns"] = [partial(_revived, environment, own, wrappers, stages) for own in each]
        options["timeout_s"] = options.get("timeout_s", 0) + environment.longest_silence_s(keys)
    elif not workers:
        return _in_process(name, dict(keys), wrappers, stages, n_envs)
    elif _is_batched(name, wrappers):
        shares = np.array_split(np.arange(n_envs), workers)
        env_fns = [partial(_in_process, name, dict(keys), wrappers, stages, len(share)) for share in shares]
    try:
        return SubprocVecEnv(env_fns, workers=workers, **options)
    except WorkerError as error:
        if error.kind == InputError.__name__:
            raise InputError(error.summary) from error
        raise


def worker_options(run: RunSettings, n_envs: int) -> dict[str, Any]:
    """Keywords of `build_vec_env`."""
    return {"workers": min(run.workers, n_envs), "timeout_s": run.worker_timeout, "max_restarts": run.worker_restarts}


def _replayable_env(name: str, keys: Keys, wrappers: Wrapping) -> gym.Env:
    env = build_env(name, keys, wrappers)
    return replayable(env) if wrappers.reader != "nobody" else env  # a baseline is never resumed


def _staged_env(name: str, keys: dict[str, Any], wrappers: Wrapping, stages: Stages) -> gym.Env:
    builders = [partial(_replayable_env, name, {**keys, **changes}, wrappers) for changes in stages or [{}]]
    return StagedEnv(builders) if len(builders) > 1 else builders[0]()


def _revived(environment: Driving, keys: dict[str, Any], wrappers: Wrapping, stages: Stages) -> VecEnv:
    environment.revive(keys)
    return _in_process(environment.name, keys, wrappers, stages, 1)


def _is_batched(name: str, wrappers: Wrapping) -> bool:
    return isinstance(find_environment(name), Simulated | Arcade) and not wrappers


def _in_process(name: str, keys: dict[str, Any], wrappers: Wrapping, stages: Stages, n_envs: int) -> VecEnv:
    environment = find_environment(name)
    if isinstance(environment, Simulated) and _is_batched(name, wrappers):
        keys.pop("render_mode", None)  # a batch simulator can always draw
        builders = [partial(environment.make_batch, {**keys, **changes}, n_envs) for changes in stages or [{}]]
        return BatchVecEnv(StagedSimulator(builders) if len(builders) > 1 else builders[0]())
    if isinstance(environment, Arcade) and _is_batched(name, wrappers) and not stages:
        return VectorVecEnv(environment.make_vector(keys, n_envs))
    with as_input_error(AssertionError, NotImplementedError, lead=f"SB3 cannot use {name}: "):
        return GymVecEnv([partial(_staged_env, name, keys, wrappers, stages)] * n_envs)
