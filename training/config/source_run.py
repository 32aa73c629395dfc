"""The settings that a run takes from the one that it starts from, so that it begins by acting alike."""

from typing import Any

from .plan import Plan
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


def inherit_policy_settings(source: Plan, plan: Plan) -> Settings:
    """The settings of `plan`, with the keys that decide how the policy acts as in `source`. They are unchecked."""
    settings = plan.settings
    theirs, mine, env = source.settings.algo, settings.algo, dict(settings.env)
    taken = {key: theirs.get(key, absent) for key, absent in NETWORK_KEYS.items()}
    taken["policy_kwargs"] = {
        **{key: value for key, value in theirs["policy_kwargs"].items() if key not in TRAINING_POLICY_KWARGS},
        **{key: value for key, value in mine["policy_kwargs"].items() if key in TRAINING_POLICY_KWARGS},
    }
    taken["normalize"] = _normalize(theirs.get("normalize"), mine.get("normalize"))
    for group, _, key in (name.rpartition(".") for name in own_network_keys(source)):
        if group:
            taken[group] = (taken.get(group) or mine.get(group) or theirs[group]) | {key: theirs[group][key]}
        else:
            taken[key] = theirs[key]
    if "exploration_final_eps" in theirs:  # or else its first actions would all be random
        taken["exploration_initial_eps"] = max(theirs["exploration_final_eps"], mine.get("exploration_final_eps", 0))
    # A command that names another preset, has chosen its own observations and acting keys.
    if settings.preset in ("default", source.settings.preset):
        taken |= {key: theirs[key] for key in source.algorithm.acting_keys}
        env |= source_observation_keys(source, plan)
    algo = mine | {key: value for key, value in taken.items() if key in mine}
    return settings.model_copy(update={"algo": algo, "env": env})


def own_network_keys(plan: Plan) -> list[str]:
    """The keys that shape the network, and that the algorithm and the methods declare themselves."""
    keys = [*plan.algorithm.network_keys, *(key for method in plan.methods for key in method.network_keys)]
    return [key for key in keys if key.partition(".")[0] in plan.settings.algo]


def source_observation_keys(source: Plan, plan: Plan) -> dict[str, Any]:
    """The `env.*` keys of `source` that shape what its policy is shown, if the task is the same."""
    keys = plan.task.observation_keys if source.settings.environment == plan.task.name else ()
    return {key: source.env[key] for key in keys if key in source.env}


def _normalize(theirs: dict[str, Any] | None, mine: dict[str, Any] | None) -> dict[str, Any] | None:
    """Observations are treated as in the source, and rewards as in the new run's own recipe."""
    if theirs is None or not theirs["norm_obs"]:
        return mine and mine | {"norm_obs": False}
    return (mine or {"norm_reward": False}) | {key: theirs[key] for key in OBSERVATION_NORMALISER_KEYS if key in theirs}
