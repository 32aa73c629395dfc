"""A rank's share of a run. The settings mean the whole run, however many ranks it has."""

import math
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from ....agents.common import ranks
from ....wrappers.vec.state import running_moments
from ...common.errors import InputError
from ...config.run import Settings
from ...environments import find_environment
from ...runs.checkpoint import Checkpoint
from .rewards import LateScaling

SPREADING = ("ppo", "ppo_gail", "airl", "recurrent_ppo", "maskable_ppo")
_BATCH_KEYS = ("batch_size", "bc_batch_size", "gail_batch_size", "airl_batch_size")


def own_share(settings: Settings) -> Settings:
    """With this rank's environments, workers, servers and part of each minibatch."""
    count, algo, run = ranks.n_ranks(), dict(settings.algo), settings.run
    if count == 1:
        return settings
    if settings.algorithm not in SPREADING:
        raise InputError(
            f"{settings.algorithm} cannot spread over several processes; {', '.join(SPREADING)} can. "
            "Start it without torchrun, and use --workers for its environments."
        )
    if algo.get("target_kl") and settings.algorithm in ("recurrent_ppo", "maskable_ppo"):
        raise InputError(f"The ranks of {settings.algorithm} would disagree on when to stop. Set algo.target_kl=null.")
    for key in _BATCH_KEYS:
        if algo.get(key):
            algo[key] = _divided(algo[key], f"algo.{key}")
    if algo.get("gan"):
        algo["gan"] = algo["gan"] | {"batch_size": _divided(algo["gan"]["batch_size"], "algo.gan.batch_size")}
    sizes = {"n_envs": _divided(run.n_envs, "run.n_envs"), "workers": math.ceil(run.workers / count)}
    servers = {section: _own_servers(settings, section) for section in ("env", "eval_env")}
    return settings.model_copy(update={"algo": algo, "run": run.model_copy(update=sizes), **servers})


def check_ranks(checkpoint: Checkpoint | None) -> None:
    if checkpoint is not None and (count := checkpoint.manifest.get("ranks", 1)) != ranks.n_ranks():
        cure = "without torchrun" if count == 1 else f"with torchrun, on {count} in all"
        raise InputError(
            f"This run has the state of {count} rank{'s' * (count > 1)}, and {ranks.n_ranks()} would resume it. "
            f"Resume it {cure}, or start a new run from it with --init-from."
        )


def _divided(number: int, name: str) -> int:
    if number % ranks.n_ranks():
        raise InputError(f"{name} is {number}, which {ranks.n_ranks()} ranks cannot share evenly. Give a multiple.")
    return number // ranks.n_ranks()


def _own_servers(settings: Settings, section: str) -> dict[str, Any]:
    environment, keys = find_environment(settings.environment), getattr(settings, section)
    if not (servers := environment.servers(keys)):
        return keys
    each = _divided(len(servers), f"The number of servers in {section}.server")
    return environment.on_servers(keys, slice(ranks.rank() * each, (ranks.rank() + 1) * each))


class DataParallelCallback(BaseCallback):
    """The first callback of a rank. It makes the model count all ranks' steps, and share its weights and statistics."""

    model: Any

    def __init__(self, model: Any) -> None:
        super().__init__()
        ranks.sync_gradients(model.policy)
        normaliser = model.get_vec_normalize_env()
        for name, running in running_moments(normaliser).items():
            if name != "return":
                ranks.pool_moments(running)
        self._scaling = None if normaliser is None else LateScaling(normaliser)

    def _on_step(self) -> bool:
        self.model.num_timesteps += (ranks.n_ranks() - 1) * self.model.n_envs
        if self._scaling is not None:
            self._scaling.note_step()
        return True

    def _on_rollout_end(self) -> None:
        if self._scaling is not None:
            self._scaling.catch_up(self.model.rollout_buffer)
