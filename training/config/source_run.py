"""The settings that a run takes from the one that it starts from, so that it begins by acting alike."""

from typing import Any

from ..algorithms import find_algorithm
from ..environments import find_environment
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


def acting_like(source: Settings, settings: Settings) -> Settings:
    """`settings`, with the keys that decide how the policy acts as they are in `source`. They are not yet checked."""
    theirs, mine, env = source.algo, settings.algo, dict(settings.env)
    taken = {key: theirs.get(key, absent) for key, absent in NETWORK_KEYS.items()}
    taken["policy_kwargs"] = {
        **{key: value for key, value in theirs["policy_kwargs"].items() if key not in TRAINING_POLICY_KWARGS},
        **{key: value for key, value in mine["policy_kwargs"].items() if key in TRAINING_POLICY_KWARGS},
    }
    taken["normalize"] = _normalize(theirs.get("normalize"), mine.get("normalize"))
    taken |= {key: theirs[key] for key in ("problem_class", "side_key") if key in theirs}
    if gan := theirs.get("gan"):
        taken["gan"] = (mine.get("gan") or gan) | {key: gan[key] for key in _GENERATOR_KEYS}
    if "exploration_final_eps" in theirs:  # or else its first actions would all be random
        taken["exploration_initial_eps"] = max(theirs["exploration_final_eps"], mine.get("exploration_final_eps", 0))
    # A command that names another preset, such as one with cameras, has chosen the observations and the planner's keys.
    if settings.preset in ("default", source.preset):
        taken |= {key: theirs[key] for key in find_algorithm(source.algorithm).acting_keys}
        env |= source_observations(source, settings)
    algo = mine | {key: value for key, value in taken.items() if key in mine}
    return settings.model_copy(update={"algo": algo, "env": env})


def source_observations(source: Settings, settings: Settings) -> dict[str, Any]:
    """The `env.*` keys of `source` that shape what its policy is shown, if the task is the same."""
    keys = find_environment(settings.environment).observation_keys if source.environment == settings.environment else ()
    return {key: source.env[key] for key in keys if key in source.env}


def _normalize(theirs: dict[str, Any] | None, mine: dict[str, Any] | None) -> dict[str, Any] | None:
    """Observations are treated as in the source, and rewards as in the new run's own recipe."""
    if theirs is None or not theirs["norm_obs"]:
        return mine and mine | {"norm_obs": False}
    return (mine or {"norm_reward": False}) | {key: theirs[key] for key in OBSERVATION_NORMALISER_KEYS if key in theirs}
