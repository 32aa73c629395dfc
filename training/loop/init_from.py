"""`--init-from`: load a source run's networks into a new model, so that it starts by acting as that run did."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NoReturn

import gymnasium as gym
from gymnasium.utils.env_checker import data_equivalence
from stable_baselines3.common.vec_env import VecEnv

from ..build.envs import WRAPPER_KEYS, WrapperConfig, build_env
from ..build.model_state import load_policy_state, policy_state
from ..common.errors import InputError
from ..common.plugins import import_class
from ..common.seeds import preserved_rng_state
from ..config.plan import Plan
from ..config.run import Settings, class_entries
from ..config.source_run import (
    NETWORK_KEYS,
    OBSERVATION_NORMALISER_KEYS,
    TRAINING_POLICY_KWARGS,
    declared_network_keys,
    source_observation_keys,
)
from ..evaluation.eval_config import check_fits
from ..inference.loading import load_policy
from ..trust.check import TrustCheck
from ..trust.external_refs import code_refs

PROBE_EPISODES, PROBE_STEPS = 3, 50  # played to find out whether two sets of wrappers give the same observations

# Wrappers that leave observations and actions as they are.
_PASSIVE_WRAPPERS = ("TimeLimit", "Monitor", "RecordEpisodeStatistics", "VecMonitor", "VecCheckNan")
# Policy keywords that users set through another key than `algo.policy_kwargs`, each with that key.
_SETTING_OF_KEYWORD = {"unimodal": "distribution", "use_sde": "use_sde"}
# Keywords that need no comparison: the weights' shapes show them, or they only affect initialisation or exploration.
_UNCOMPARED_KEYWORDS = (*TRAINING_POLICY_KWARGS, "net_arch", "log_std_init", "epsilon")


def load_source_networks(model: Any, venv: VecEnv, plan: Plan, run: str) -> None:
    """Load the policy and the observation normaliser of `run`, or refuse if they would act differently here."""
    source, settings = load_policy(run), plan.settings

    def refuse(key: str, detail: str = "") -> NoReturn:
        theirs, mine = (_setting(each, key) for each in (source.settings, settings))
        if ".".join(key.split(".")[:2]) not in settings.flat():
            cure = f"{settings.algorithm} has no such key. Choose an algorithm that has, or another run to start from."
        elif theirs == mine:
            cure = f"Use --algo {source.settings.algorithm}, or another run to start from."
        else:
            cure = f"Here it is {mine}. Set the same value, or leave the key out to inherit it."
        raise InputError(f"This run would not act as {run} does{detail}. There, {key} is {theirs}. {cure}")

    if any(source.settings.algo[key] != settings.algo[key] for key in WRAPPER_KEYS):
        # The comparison runs the source's wrappers, so they need trust although the command has replaced them.
        TrustCheck(Path(run), source.folder).require(code_refs(source.settings.model_dump()))
    for key in _input_differences(source.plan, plan):
        refuse(key)
    check_fits(source, venv, settings.environment)
    theirs, mine = policy_state(source.model), policy_state(model)
    if layer := _first_shape_mismatch(theirs["weights"], mine["weights"]):
        for key in _network_differences(source.plan, plan, source.model, model):
            refuse(f"algo.{key}", f": their weights differ in shape, first at {layer}")
        raise InputError(
            f"The networks of {run}, from {source.settings.algorithm}, do not fit {settings.algorithm}: they differ "
            f"first at {layer}. Use --algo {source.settings.algorithm}, or one with the same kind of policy."
        )
    for key in _acting_differences(source.plan, plan, source.model, model):
        refuse(f"algo.{key}")
    theirs["normaliser"].pop("return", None)  # this run's rewards may be of another scale
    load_policy_state(model, theirs)


def _setting(settings: Settings, key: str) -> Any:
    """Return the value of a key such as algo.normalize.clip_obs, or "not set"."""
    section, name, *inner = key.split(".", 2)
    value = getattr(settings, section).get(name, NETWORK_KEYS.get(name))
    value = (value or {}).get(inner[0]) if inner else value
    return "not set" if value is None else value


def _first_shape_mismatch(theirs: dict[str, Any], mine: dict[str, Any]) -> str | None:
    one, other = ({name: getattr(value, "shape", None) for name, value in state.items()} for state in (theirs, mine))
    return next((name for name in one | other if one.get(name, "absent") != other.get(name, "absent")), None)


def _input_differences(source: Plan, plan: Plan) -> Iterator[str]:
    """Yield the keys that would change the policy's observations, or the meaning of its actions."""
    yield from (f"env.{key}" for key, value in source_observation_keys(source, plan).items() if plan.env[key] != value)
    if source.frame_stack != plan.frame_stack:
        yield "algo.frame_stack"
    for key in WRAPPER_KEYS:
        theirs, mine = source.settings.algo[key], plan.settings.algo[key]
        is_same = theirs == mine or _active_wrappers(theirs, key) == _active_wrappers(mine, key)
        if not (is_same or _observe_alike(source, plan)):
            yield f"algo.{key}"


def _observe_alike(source: Plan, plan: Plan) -> bool:
    """Whether the same actions give the same observations under both plans' wrappers."""
    if plan.task.servers(plan.env):  # a server has no room for a second environment
        return False
    one, other = (build_env(plan.task, plan.env, WrapperConfig.of(each)) for each in (source, plan))
    with closing(one), closing(other), preserved_rng_state():
        if one.action_space != other.action_space:
            return False
        one.action_space.seed(0)
        for seed in range(PROBE_EPISODES):
            if not data_equivalence(one.reset(seed=seed)[0], other.reset(seed=seed)[0]):
                return False
            for action in (one.action_space.sample() for _ in range(PROBE_STEPS)):
                theirs, mine = one.step(action), other.step(action)
                if not data_equivalence(theirs[0], mine[0]):
                    return False
                if any((*theirs[2:4], *mine[2:4])):
                    break
    return True


def _active_wrappers(entries: list[Any], key: str) -> list[tuple[type, dict[str, Any]]]:
    """Return the class and the keywords of each wrapper that may change observations or actions."""
    found = [(import_class(name, *WRAPPER_KEYS[key]), keywords) for name, keywords in class_entries(entries)]
    return [(c, kw) for c, kw in found if not (issubclass(c, gym.RewardWrapper) or c.__name__ in _PASSIVE_WRAPPERS)]


def _network_differences(source: Plan, plan: Plan, their_model: Any, model: Any) -> Iterator[str]:
    """Yield the keys that may explain why the weights do not fit, the likeliest first."""
    theirs, mine = source.algo.policy_kwargs, plan.algo.policy_kwargs
    for keyword in theirs | mine:
        if keyword not in TRAINING_POLICY_KWARGS and theirs.get(keyword) != mine.get(keyword):
            yield f"policy_kwargs.{keyword}"
    yield from _different(
        ("policy", "use_sde", *declared_network_keys(source), *declared_network_keys(plan)), source, plan
    )
    their_dist, my_dist = (type(getattr(each.policy, "action_dist", None)) for each in (their_model, model))
    if their_dist is not my_dist and type(None) not in (their_dist, my_dist):
        yield "distribution"


def _acting_differences(source: Plan, plan: Plan, their_model: Any, model: Any) -> Iterator[str]:
    """Yield the keys with which the same weights would act differently. It compares the models, not the spellings."""
    both = their_model, model
    if source.algo.policy != plan.algo.policy and type(their_model.policy) is not type(model.policy):
        yield "policy"
    yield from _different([key for method in plan.methods for key in method.network_keys], source, plan)
    uncompared = (*_UNCOMPARED_KEYWORDS, *plan.algorithm.acting_keys)
    for keyword in their_model.policy_kwargs | model.policy_kwargs:
        theirs, mine = (each.policy_kwargs.get(keyword, getattr(each.policy, keyword, None)) for each in both)
        if keyword not in uncompared and (theirs or None) != (mine or None):
            yield _SETTING_OF_KEYWORD.get(keyword, f"policy_kwargs.{keyword}")
    theirs, mine = (_observation_normaliser(each) for each in both)
    for name in theirs | mine:
        if theirs.get(name) != mine.get(name):
            yield f"normalize.{name}"


def _different(keys: Iterable[str], source: Plan, plan: Plan) -> list[str]:
    return [key for key in keys if _setting(source.settings, f"algo.{key}") != _setting(plan.settings, f"algo.{key}")]


def _observation_normaliser(model: Any) -> dict[str, Any]:
    normaliser = model.get_vec_normalize_env()
    if normaliser is None or not normaliser.norm_obs:
        return {}
    values = {name: getattr(normaliser, name, None) for name in OBSERVATION_NORMALISER_KEYS}
    return values | {"norm_obs_keys": sorted(values["norm_obs_keys"] or ())}
