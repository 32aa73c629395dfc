"""The `algo.*` keys that a run takes from the one that it starts from, so that it begins by acting alike."""

from typing import Any

from ..algorithms import find_algorithm
from .run import Settings

# Keys that shape the network or what it is given, each with what holds for an algorithm that lacks it.
NETWORK_KEYS: dict[str, Any] = {
    "policy": "auto",
    "distribution": "gaussian",
    "use_sde": False,
    "frame_stack": 1,
    "env_wrapper": [],
    "vec_env_wrapper": [],
}
TRAINING_POLICY_KWARGS = ("optimizer_class", "optimizer_kwargs", "ortho_init")  # no part of a trained network
OBSERVATION_NORMALISER_KEYS = ("norm_obs", "norm_obs_keys", "clip_obs", "epsilon")
_GENERATOR_KEYS = ("widths", "projection", "dropout")


def with_network_of(source: Settings, settings: Settings) -> dict[str, Any]:
    """The `algo.*` keys of `settings`, with those that decide how the policy acts as they are in `source`."""
    theirs, mine = source.algo, settings.algo
    taken = {key: theirs.get(key, absent) for key, absent in NETWORK_KEYS.items()}
    taken["policy_kwargs"] = {
        **{key: value for key, value in theirs["policy_kwargs"].items() if key not in TRAINING_POLICY_KWARGS},
        **{key: value for key, value in mine["policy_kwargs"].items() if key in TRAINING_POLICY_KWARGS},
    }
    taken["normalize"] = _normalize(theirs.get("normalize"), mine.get("normalize"))
    taken |= {key: theirs[key] for key in ("problem_class", "side_key") if key in theirs}
    gan = theirs.get("gan")
    taken["gan"] = gan and (mine.get("gan") or gan) | {key: gan[key] for key in _GENERATOR_KEYS}
    if "exploration_final_eps" in theirs:  # or else its first actions would all be random
        taken["exploration_initial_eps"] = max(theirs["exploration_final_eps"], mine.get("exploration_final_eps", 0))
    if settings.preset in ("default", source.preset):  # a planner's keys, unless the command names another preset
        taken |= {key: theirs[key] for key in find_algorithm(source.algorithm).acting_keys if key in theirs}
    return mine | {key: value for key, value in taken.items() if key in mine}


def _normalize(theirs: dict[str, Any] | None, mine: dict[str, Any] | None) -> dict[str, Any] | None:
    """Observations are treated as in the source, and rewards as in the new run's own recipe."""
    if theirs is None or not theirs["norm_obs"]:
        return mine and mine | {"norm_obs": False}
    return (mine or {"norm_reward": False}) | {key: theirs[key] for key in OBSERVATION_NORMALISER_KEYS if key in theirs}
