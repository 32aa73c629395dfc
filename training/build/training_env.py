"""The environments that a run trains in."""

import logging
from contextlib import ExitStack, closing
from typing import Any

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper

from ...wrappers.two_player.seated import is_two_player
from ...wrappers.two_player.turns import is_turn_based, with_opponent
from ..common.errors import InputError, as_input_error
from ..config.plan import Plan
from ..registry import builtin_methods
from ..runs.folder import RunFolder
from .envs import WrapperConfig
from .vec_envs import build_vec_env, worker_options

log = logging.getLogger(__name__)


def training_vec_env(plan: Plan, folder: RunFolder, stack: ExitStack) -> VecEnv:
    """With the user's wrappers and the stages, and a seat for an opponent if a method plays one. `stack` closes it."""
    task, run = plan.task, plan.run
    keys = folder.with_inputs(task, plan.env) | dict(task.two_player if plan.has_opponent else {})
    options: dict[str, Any] = worker_options(run, run.n_envs) | {
        "stages": [folder.with_inputs(task, each) for each in plan.stages]
    }
    venv = stack.enter_context(closing(build_vec_env(task, keys, run.n_envs, WrapperConfig.of(plan), **options)))
    methods: list[Any] = [*plan.methods, *builtin_methods()]
    self_play = next(method.name for method in methods if method.provides_opponent)
    if not plan.has_opponent:
        plays_both_sides = is_turn_based(venv) and getattr(plan.algo, "side_key", None)
        if is_two_player(venv) and not plays_both_sides:
            cure = "Set" if self_play in plan.settings.algo else "Choose an algorithm with step callbacks, and set"
            raise InputError(f"{task.name} has a second seat, and nobody for it. {cure} algo.{self_play}=true.")
        return venv
    if not is_two_player(venv):
        raise InputError(
            f"algo.{self_play} needs a game for two, and {task.name} has no seat_spaces. "
            f"Remove algo.{self_play}, or see the manual on self-play for how to write such a game."
        )
    if warning := task.seat_advantage(plan.env):
        log.warning(warning)
    with as_input_error(ValueError):
        return with_opponent(venv)


def with_method_wrappers(venv: VecEnv, plan: Plan) -> tuple[VecEnv, dict[str, Any]]:
    """The VecEnv inside the methods' wrappers, and those wrappers that have a state, by their names in a checkpoint."""
    stateful: dict[str, Any] = {}
    for method in plan.methods:
        inner = venv
        with as_input_error(ValueError):
            layer = venv = method.wrap_vec_env(inner)
        if (venv.observation_space, venv.action_space) != (inner.observation_space, inner.action_space):
            raise InputError(
                f"The wrap_vec_env of the method {method.name} changes the spaces, but it wraps training alone. "
                "Put a wrapper that the policy must always have in algo.vec_env_wrapper."
            )
        while layer is not inner and isinstance(layer, VecEnvWrapper):
            if hasattr(type(layer), "state_dict"):  # an instance would pass the question on to the simulator
                stateful[f"{method.name}/wrapper {len(stateful)}"] = layer
            layer = layer.venv
    return venv, stateful
