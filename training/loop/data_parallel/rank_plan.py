"""One rank's part of a run. The settings always describe the whole run, however many ranks it has."""

import math
from dataclasses import replace
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from ....agents.common import ranks
from ....wrappers.vec.state import running_moments
from ...common.errors import InputError
from ...config.plan import Plan
from ...registry import algorithms_with
from ...runs.checkpoint import Checkpoint
from .rewards import DeferredRewardScaling


def plan_for_rank(plan: Plan) -> Plan:
    """Return the plan with this rank's environments, workers, servers and part of each minibatch."""
    count, run = ranks.n_ranks(), plan.run
    if count == 1:
        return plan
    if "data_parallel" not in plan.algorithm.capabilities:
        raise InputError(
            f"{plan.algorithm.name} cannot spread over several processes: it lacks the capability data_parallel. "
            f"Choose from {', '.join(algorithms_with('data_parallel'))}, or use --workers without torchrun."
        )
    algo = _with_divided_batches(plan.settings.algo, "algo")
    sizes = {"n_envs": _divided(run.n_envs, "run.n_envs"), "workers": math.ceil(run.workers / count)}
    servers = {section: _own_servers(plan, section) for section in ("env", "eval_env")}
    settings = plan.settings.model_copy(update={"run": run.model_copy(update=sizes), **servers})
    return replace(plan, settings=settings).with_algo(algo)


def _with_divided_batches(values: dict[str, Any], section: str) -> dict[str, Any]:
    """Divide each key whose name ends in batch_size, since it counts the samples of all ranks."""
    shares = dict(values)
    for key, value in values.items():
        if key.endswith("batch_size") and value:
            shares[key] = _divided(value, f"{section}.{key}")
        elif isinstance(value, dict) and not key.endswith("kwargs"):
            shares[key] = _with_divided_batches(value, f"{section}.{key}")
    return shares


def check_ranks(checkpoint: Checkpoint | None) -> None:
    """Refuse to resume with another number of ranks than the checkpoint was saved with."""
    if checkpoint is not None and (count := checkpoint.manifest.get("ranks", 1)) != ranks.n_ranks():
        cure = "without torchrun" if count == 1 else f"with torchrun, on {count} in all"
        raise InputError(
            f"This run has the state of {count} {'rank' if count == 1 else 'ranks'}, and {ranks.n_ranks()} would "
            f"resume it. Resume it {cure}, or start a new run from it with --init-from."
        )


def _divided(number: int, name: str) -> int:
    if number % ranks.n_ranks():
        raise InputError(f"{name} is {number}, which {ranks.n_ranks()} ranks cannot share evenly. Give a multiple.")
    return number // ranks.n_ranks()


def _own_servers(plan: Plan, section: str) -> dict[str, Any]:
    task, keys = plan.task, getattr(plan.settings, section)
    if not (servers := task.servers(keys)):
        return keys
    each = _divided(len(servers), f"The number of servers in {section}.server")
    return task.on_servers(keys, slice(ranks.rank() * each, (ranks.rank() + 1) * each))


class DataParallelCallback(BaseCallback):
    """Syncs gradients and normalisation statistics, and counts all ranks' steps. It must be the first callback."""

    model: Any

    def __init__(self, model: Any) -> None:
        super().__init__()
        ranks.sync_gradients(model.policy)
        normaliser = model.get_vec_normalize_env()
        for name, running in running_moments(normaliser).items():
            if name != "return":
                ranks.pool_moments(running)
        self._scaling = None if normaliser is None else DeferredRewardScaling(normaliser)

    def _on_step(self) -> bool:
        self.model.num_timesteps += (ranks.n_ranks() - 1) * self.model.n_envs
        if self._scaling is not None:
            self._scaling.record_step()
        return True

    def _on_rollout_end(self) -> None:
        if self._scaling is not None:
            self._scaling.correct_rollout(self.model.rollout_buffer)
