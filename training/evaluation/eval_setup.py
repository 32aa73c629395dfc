"""The evaluations of one command: all policies play one task, each with its own observations and wrappers."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...envs.spec import TaskSpec
from ..build.envs import WrapperConfig
from ..common.errors import InputError
from ..config.evaluating import Purpose, env_changes, one_world, recipe_env_keys
from ..config.tasks import check_env, without_servers
from ..inference.policy import Policy
from ..registry import EXAMPLE_TASK, find_task
from .eval_config import EvalConfig, Opponent

log = logging.getLogger(__name__)


def make_eval_configs(
    policies: Mapping[str, str | Policy],
    env: str | None,
    preset: str | None,
    changes: Mapping[str, Any],
    for_recording: bool = False,
    opponent: Opponent | None = None,
) -> dict[str, EvalConfig]:
    """An arena for each policy, by its name. None of them depends on the order of the policies.

    The world is that of the trained policies, unless `env` or `preset` names another. Recording takes the training
    world, so that the test stays unseen.
    """
    trained = {name: policy for name, policy in policies.items() if isinstance(policy, Policy)}
    if opponent is not None and opponent.policy is not None:
        trained[f"the opponent {opponent.name}"] = opponent.policy
    task = _one_task(trained, env)
    purpose: Purpose = "recording" if for_recording else "test" if opponent is None else "match"
    given = env_changes(task, changes)
    usual = recipe_env_keys(task, preset, purpose) if preset or not _any_trained_on(task, trained) else None
    keys = {name: _keys_of(policy, task, usual, purpose, given) for name, policy in trained.items()}

    # Two seats share one simulator, so in a match their observations must be alike too.
    own_keys = () if opponent and opponent.policy else task.observation_keys
    ignored = own_keys if "expert" in policies.values() else (*own_keys, *task.expert_keys)
    world = one_world(keys, ignored) if keys else {}
    wrappings = {name: WrapperConfig.of(policy.plan) for name, policy in trained.items()}
    plain = _for_baselines(wrappings, for_recording)

    eval_configs = {}
    for name, policy in policies.items():
        if isinstance(policy, Policy):
            eval_config = EvalConfig(task, keys[name], wrappings[name])
        else:
            base = usual if usual is not None else _own_defaults(task, purpose)
            eval_config = EvalConfig(task, check_env(task, base | given | world), plain)
        eval_configs[name] = eval_config if opponent is None else _against(opponent, eval_config, plain)
    _remark_on(next(iter(eval_configs.values())), trained)
    return eval_configs


def _one_task(trained: Mapping[str, Policy], env: str | None) -> TaskSpec:
    names = sorted({policy.settings.environment for policy in trained.values()})
    if env is None and len({name.rpartition(":")[2] for name in names}) != 1:
        found = f"These policies were trained on {' and '.join(names)}. " if names else ""
        raise InputError(f"{found}Name the environment to play in, as in --env {names[0] if names else EXAMPLE_TASK}.")
    return find_task(env or names[-1], like=names[-1] if names else "")


def _is_trained_on(task: TaskSpec, policy: Policy) -> bool:
    """Whichever module was named to register it."""
    return policy.settings.environment.rpartition(":")[2] == task.name.rpartition(":")[2]


def _any_trained_on(task: TaskSpec, trained: Mapping[str, Policy]) -> bool:
    return any(_is_trained_on(task, policy) for policy in trained.values())


def _own_defaults(task: TaskSpec, purpose: Purpose) -> dict[str, Any]:
    """What a baseline observes does not depend on the policies that it is compared with."""
    return recipe_env_keys(task, None, purpose) if task.observation_keys else {}


def _keys_of(
    policy: Policy, task: TaskSpec, usual: dict[str, Any] | None, purpose: Purpose, given: dict[str, Any]
) -> dict[str, Any]:
    """`usual` is the world that the command names, if it names one."""
    if not _is_trained_on(task, policy):
        return check_env(task, recipe_env_keys(task, None, purpose) | (usual or {}) | given)
    if usual is None:
        return policy.env_keys(purpose, {**without_servers(task), **given})
    stored = task.defaults | policy.settings.env
    own = {key: stored[key] for key in task.observation_keys}
    return check_env(task, usual | own | given)


def _for_baselines(wrappings: Mapping[str, WrapperConfig], is_recorded: bool) -> WrapperConfig:
    """The expert and random actions have no wrappers, but meet the same time limit and the same masks."""
    limits = {name: wrapping.time_limits for name, wrapping in wrappings.items()}
    shared = next(iter(limits.values()), [])
    if any(own != shared for own in limits.values()):
        details = "; ".join(f"{own or 'none'} for {name}" for name, own in limits.items())
        raise InputError(
            f"These policies would not meet the same world: their time limits in algo.env_wrapper are {details}. "
            "Evaluate them apart, or train with env.max_episode_steps, which --set can change."
        )
    mask_keys = sorted({wrapping.mask_key for wrapping in wrappings.values()} - {WrapperConfig.mask_key})
    return WrapperConfig(shared, (), *mask_keys[:1], reader="network" if is_recorded else "nobody")


def _against(opponent: Opponent, eval_config: EvalConfig, plain: WrapperConfig) -> EvalConfig:
    task = eval_config.task
    eval_config = eval_config._replace(keys=check_env(task, {**eval_config.keys, **task.two_player}), opponent=opponent)
    if opponent.policy is None:
        return eval_config
    theirs = WrapperConfig.of(opponent.policy.plan)
    if replace(theirs, mask_key=plain.mask_key) == replace(eval_config.wrappers, mask_key=plain.mask_key):
        return eval_config._replace(wrappers=replace(theirs, mask_key=plain.mask_key))
    return eval_config._replace(
        wrappers=replace(plain, reader="network"), players_wrap=bool(theirs or eval_config.wrappers)
    )


def _remark_on(eval_config: EvalConfig, trained: Mapping[str, Policy]) -> None:
    task = eval_config.task
    stored = [policy.settings.env for policy in trained.values() if _is_trained_on(task, policy)]
    if any(task.servers(keys) for keys in stored) and not eval_config.servers:
        log.warning("This policy was trained on servers. With no --server, it plays in the embedded world.")
    if any(map(task.uses_test_split, stored)) and task.uses_test_split(eval_config.keys):
        log.warning("This policy was trained where it is tested, so these figures flatter it.")
    if eval_config.opponent is not None and (warning := task.seat_advantage(eval_config.keys)):
        log.warning(warning)
