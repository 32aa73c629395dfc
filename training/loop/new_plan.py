"""The plan of a new run, which may take some settings from the run that it starts from."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.plugins import import_class
from ..config.plan import Plan
from ..config.resolve import amend, continued, resolve
from ..config.run import ENV_SECTIONS, Settings
from ..config.source_run import inherit_policy_settings, source_observation_keys
from ..registry import model_class
from ..runs.locate import Located
from ..tracking.locate import locate
from ..trust.new_run import check_inherited, settings_to_inherit
from .adopted_keys import with_adopted_keys

log = logging.getLogger(__name__)


def new_plan(
    algo: str | None, env: str | None, preset: str | None, config: str | Path | None, changes: Mapping[str, Any] | None
) -> Plan:
    """The network of the run in `run.init_from` outranks the recipe's; `config` and `changes` outrank both.

    A run that names only where it starts from takes its algorithm, its task and all their keys from there.
    """
    changes = changes or {}
    if (run := changes.get("run.init_from")) and not (algo or env or preset or config):
        source = _source_plan(located := locate(run), changes)
        plan = continued(_with_own_files(source, located), changes)
        check_inherited(plan.settings, located, changes)
    else:
        plan = resolve(algo, env, preset, config, changes)
        if not (run := plan.run.init_from):
            return with_adopted_keys(plan, changes, config)
        source = _source_plan(locate(run), changes)
    inherited = inherit_policy_settings(source, plan)
    _check_observes_alike(source, inherited, run)
    amended = amend(plan, changes, config, settings=inherited)
    _check_policy_class(source, amended, run)
    env_keys = plan.env | {key: amended.env[key] for key in source_observation_keys(source, plan)}
    before = plan.settings.flat()
    plan = replace(amended, settings=plan.settings.model_copy(update={"algo": amended.settings.algo, "env": env_keys}))
    if taken := [key for key, value in plan.settings.flat().items() if value != before.get(key)]:
        log.info(f"To start by acting as {run} does, this run takes from it: {', '.join(taken)}.")
    return with_adopted_keys(plan, changes, config, source.settings)


def _check_observes_alike(source: Plan, settings: Settings, run: str) -> None:
    """A preset with other observations also has another network, so any later check would name a mere symptom."""
    key = source.task.observation_parts_key
    if key is None or settings.environment != source.task.name:
        return
    theirs, mine = (source.task.defaults | source.env).get(key), settings.env.get(key)
    if theirs != mine:
        raise InputError(
            f"This run would not act as {run} does. There, env.{key} is {theirs}, and here it is {mine}. "
            f"Use --preset {source.settings.preset}, or start from a run with these observations."
        )


def _check_policy_class(source: Plan, plan: Plan, run: str) -> None:
    """Refuse an inherited class of policy that is of the source algorithm's kind, and not of this one's."""
    name, theirs, mine = source.algo.policy, source.settings.algorithm, plan.settings.algorithm
    if theirs == mine or name != plan.algo.policy or not {".", ":"} & set(name):
        return
    policy = import_class(name, object)
    suits_source, suits_plan = (
        issubclass(policy, tuple(model_class(each.algorithm).policy_aliases.values())) for each in (source, plan)
    )
    if suits_source and not suits_plan:
        raise InputError(
            f"The policy of {run} is a {policy.__name__}, which {mine} cannot train. "
            f"Use --algo {theirs}, or another run to start from."
        )


def _source_plan(located: Located, changes: Mapping[str, Any]) -> Plan:
    """Return the source run's plan. Its code has passed the trust check; its servers and files have not yet."""
    return Plan.of(settings_to_inherit(located, changes))


def _with_own_files(source: Plan, located: Located) -> Plan:
    """Point the plan at the source run's own copies of its files, since the originals may be on another machine."""
    if (folder := located.folder) is None:
        return source
    copies = {key: folder.with_inputs(source.task, getattr(source.settings, key)) for key in ENV_SECTIONS}
    source = replace(source, settings=copy.deepcopy(source.settings.model_copy(update=copies)))
    for stage in source.stages:
        stage.update(folder.with_inputs(source.task, stage))
    for key in (method.expert_key for method in source.methods):
        if key and source.settings.algo.get(key) and (folder.inputs / key).is_dir():
            source.settings.algo[key] = str((folder.inputs / key).absolute())
    return source
