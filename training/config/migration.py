"""Migrating what an earlier release stored."""

import copy
import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ...agents.common.migration import current_path
from ..common.errors import InputError

log = logging.getLogger(__name__)

OLD_TIME_LIMIT_S = 1200.0
OLD_ROAD_SIZE, OLD_ACTOR_SIZE = 43, 18  # of the driving observation `objects`, before each actor had `is_emergency`
N_ADDED_FIELDS = 3  # that one, `meets_at` and `meets_in`
# By task: the `env.*` keys that earlier releases lacked, each with the value that their runs and demonstrations get.
_ADDED_ENV_KEYS: dict[str, dict[str, Any]] = {
    "carla": {
        "lane_marks": "painted",
        "car": "mkz_2017",
        "speed_limits": False,
        "traffic": "town",
        "max_objects": 16,
        "base_reward": "valeo",
        "scenario_file": None,
        "scenarios": "auto",
    },
    **{robot: {"harness": 0.0, "harness_cost": 8.0} for robot in ("leo", "hopper", "walker2d", "halfcheetah")},
    "drone": {"label_steps": 0},
    "doudizhu": {"bidding": False},
    "football": {
        "action_repeat": 1,
        "glimpse_every": 1,
        "random_openings": 0.0,
        "stall_limit": 0.0,
        "progress_reward": 0.0,
    },
}


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Return the sections of a `config.yaml` in today's terms. Release 0.1 is recognised by a key that it lacked."""
    stored = stored | {key: _with_current_paths(stored[key]) for key in ("algorithm", "algo") if key in stored}
    algo, env = stored.get("algo"), stored.get("env")
    if not (isinstance(algo, dict) and isinstance(env, dict)):
        return stored
    stored["env"] = _with_added_keys(stored.get("environment"), env, _other_env_sections(stored))
    if stored.get("environment") == "carla":
        stored = _without_unused_base_reward(stored)
    if stored.get("environment") == "carla" and "vec_env_wrapper" not in algo:
        return _with_automatic_driving_keys(stored)
    return stored


def _other_env_sections(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the changes that validation, recording and each stage make to a run's `env.*` keys."""
    curriculum = stored["algo"].get("curriculum")
    stages = curriculum.get("stages") if isinstance(curriculum, dict) else None
    changes = [stage.get("env") for stage in stages if isinstance(stage, dict)] if isinstance(stages, list) else []
    return [keys for keys in (stored.get("eval_env"), stored.get("demo_env"), *changes) if isinstance(keys, dict)]


def _with_added_keys(task_name: Any, keys: dict[str, Any], others: Sequence[dict[str, Any]] = ()) -> dict[str, Any]:
    if task_name == "carla" and "car" not in keys:
        _warn_of_the_old_car()
    if task_name == "carla" and any(section.get("routes") for section in (keys, *others)):
        keys = {"scenarios": "none"} | keys  # earlier releases played none of a route file's scenarios
    return keys | {key: value for key, value in _ADDED_ENV_KEYS.get(str(task_name), {}).items() if key not in keys}


@cache  # once in a process
def _warn_of_the_old_car() -> None:
    log.warning(
        "A run or demonstrations here were made with the car of an earlier release, which needed less throttle and "
        "coasted farther. Their actions drive today's car at about half the speed. Record demonstrations again, and "
        "retrain a policy or fine-tune it with --init-from."
    )


def _without_unused_base_reward(stored: dict[str, Any]) -> dict[str, Any]:
    """`base_reward=carl` did nothing beside the reward valeo, and is now refused there. Elsewhere it is kept."""
    changed = copy.deepcopy(stored)
    everywhere = [(keys, stored["env"] | keys) for keys in (changed["env"], *_other_env_sections(changed))]
    if not any((whole.get("reward"), whole.get("base_reward")) == ("valeo", "carl") for _, whole in everywhere):
        return stored
    for keys, whole in everywhere:
        keys["base_reward"] = "valeo" if whole.get("reward") == "valeo" else whole.get("base_reward")
    return changed


def _with_current_paths(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_current_paths(item) for key, item in value.items()}
    return current_path(value) if isinstance(value, str) else value


def _with_automatic_driving_keys(stored: dict[str, Any]) -> dict[str, Any]:
    """Release 0.1 wrote out the defaults of two keys that are now null unless the user sets them."""
    sections = {name: dict(stored.get(name) or {}) for name in ("env", "eval_env", "demo_env")}
    for keys in sections.values():
        if keys.get("time_limit") == OLD_TIME_LIMIT_S:  # a leaderboard's own limit replaced this value
            keys["time_limit"] = None
    everywhere = [sections["env"], *_other_env_sections(stored)]
    would_get_lights = any(
        keys.get("routes") or keys.get("rules", "auto") not in ("auto", "training") for keys in everywhere
    )
    if sections["env"].get("signals") is False and not would_get_lights:  # else it resumes with none, as it trained
        sections["env"]["signals"] = None
    return stored | sections


def migrated_env_keys(source: dict[str, Any], task_name: str) -> dict[str, Any]:
    """Return the `env.*` keys of a recording for this task, from the "source" in its store. They may be incomplete.

    Earlier releases noted neither the task nor the keys when they recorded `algo.expert`, but only the policy.
    """
    if "policy" not in source or source.get("env", task_name) != task_name:
        return {}
    return _with_added_keys(task_name, source.get("env_settings", {}))


def migrated_recording(recorded: dict[str, Any], expected: dict[str, Any]) -> dict[str, Any]:
    """The `env.*` keys in a store of demonstrations, less the defaults that release 0.1 wrote out and we do not."""
    old_defaults = {"time_limit": (OLD_TIME_LIMIT_S, None), "signals": (False, None)}
    return {key: value for key, value in recorded.items() if (value, expected.get(key)) != old_defaults.get(key)}


def had_action_masks(manifest: dict[str, Any]) -> bool:
    """Whether a checkpoint's task gave masks. Release 0.1 does not say, and only maskable_ppo asked for them then."""
    return manifest.get("action_masks", manifest["settings"]["algorithm"] == "maskable_ppo")


def _has_old_objects(manifest: dict[str, Any]) -> bool:
    """Whether a checkpoint observes the driving task's object list without the field `is_emergency`."""
    settings, parts = manifest["settings"], dict(manifest["observation_space"].get("spaces", ()))
    if settings["environment"] != "carla" or "objects" not in parts:
        return False
    return parts["objects"].get("shape") == [OLD_ROAD_SIZE + OLD_ACTOR_SIZE * settings["env"].get("max_objects", 0)]


def migrated_policy(
    manifest: dict[str, Any], state: dict[str, Any], path: Path
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a checkpoint's manifest and its policy's state in today's terms, with which it acts as it did.

    A network for the shorter object list gets weights of 0 for the fields that were added at the end of each actor.
    """
    if not _has_old_objects(manifest):
        return manifest, state
    import torch as th

    weights = dict(state["weights"])
    per_field = [name for name in weights if name.endswith((".actor_gains", ".each_actor.0.weight"))]
    if not per_field or (manifest["settings"]["algo"].get("normalize") or {}).get("norm_obs"):
        raise InputError(
            f"The policy in {path} observes objects that have no field is_emergency. Only an ObjectsExtractor with no "
            "normaliser can be adapted to today's. Train it again."
        )
    for name in per_field:
        old = th.as_tensor(weights[name])
        # The new fields get the gain of the first one, so that training can go on to use them.
        added = old[:1].repeat(N_ADDED_FIELDS) if name.endswith("gains") else th.zeros_like(old[:, :N_ADDED_FIELDS])
        weights[name] = th.cat([old, added], dim=-1)
    manifest, n_actors = copy.deepcopy(manifest), manifest["settings"]["env"]["max_objects"]
    dict(manifest["observation_space"]["spaces"])["objects"]["shape"][0] += N_ADDED_FIELDS * n_actors
    return manifest, state | {"weights": weights}


def check_can_resume(manifest: dict[str, Any], run: Path) -> None:
    if _has_old_objects(manifest):
        raise InputError(
            f"{run} cannot be resumed: its demonstrations and stored steps hold objects that have no field "
            f"is_emergency. Its policy still plays. To go on from that, start a new run with --init-from {run}."
        )
