"""The settings that a run inherits from its source run (`--init-from`), so that it starts by acting the same."""

from typing import Any

from .plan import Plan
from .run import Settings

# Keys that shape the network or its input, each with the value to assume for an algorithm that lacks the key.
NETWORK_KEYS: dict[str, Any] = {
    "policy": "auto",
    "distribution": "gaussian",
    "use_sde": False,
    "frame_stack": 1,
    "env_wrapper": [],
    "vec_env_wrapper": [],
}
TRAINING_POLICY_KWARGS = ("optimizer_class", "optimizer_kwargs", "ortho_init")  # they only affect training
OBSERVATION_NORMALISER_KEYS = ("norm_obs", "norm_obs_keys", "clip_obs", "epsilon")


def inherit_policy_settings(source: Plan, plan: Plan) -> Settings:
    """Return the settings of `plan`, unchecked, with the values of `source` for the keys that decide how it acts."""
    settings = plan.settings
    theirs, mine, env = source.settings.algo, settings.algo, dict(settings.env)
    inherited = {key: theirs.get(key, absent) for key, absent in NETWORK_KEYS.items()}
    inherited["policy_kwargs"] = {
        **{key: value for key, value in theirs["policy_kwargs"].items() if key not in TRAINING_POLICY_KWARGS},
        **{key: value for key, value in mine["policy_kwargs"].items() if key in TRAINING_POLICY_KWARGS},
    }
    inherited["normalize"] = _normalize(theirs["normalize"], mine["normalize"])
    for group, _, key in (name.rpartition(".") for name in declared_network_keys(source)):
        if group:
            inherited[group] = (inherited.get(group) or mine.get(group) or theirs[group]) | {key: theirs[group][key]}
        else:
            inherited[key] = theirs[key]
    if "exploration_final_eps" in theirs:  # otherwise the first actions would all be random
        inherited["exploration_initial_eps"] = max(each.get("exploration_final_eps", 0) for each in (theirs, mine))
    # A command that names another preset has chosen its own observations and acting keys.
    if settings.preset in ("default", source.settings.preset):
        inherited |= {key: theirs[key] for key in source.algorithm.acting_keys}
        env |= source_observation_keys(source, plan)
    algo = mine | {key: value for key, value in inherited.items() if key in mine}
    return settings.model_copy(update={"algo": algo, "env": env})


def declared_network_keys(plan: Plan) -> list[str]:
    """Return the `network_keys` of the plan's algorithm and methods."""
    keys = [*plan.algorithm.network_keys, *(key for method in plan.methods for key in method.network_keys)]
    return [key for key in keys if key.partition(".")[0] in plan.settings.algo]


def source_observation_keys(source: Plan, plan: Plan) -> dict[str, Any]:
    """Return the `env.*` keys of `source` that shape its observations, if both plans have the same task."""
    keys = plan.task.observation_keys if source.settings.environment == plan.task.name else ()
    return {key: source.env[key] for key in keys if key in source.env}


def _normalize(theirs: dict[str, Any] | None, mine: dict[str, Any] | None) -> dict[str, Any] | None:
    """Normalise observations as in the source run, and rewards as in the new run's own recipe."""
    if theirs is None or not theirs["norm_obs"]:
        return mine and mine | {"norm_obs": False}
    return (mine or {"norm_reward": False}) | {key: theirs[key] for key in OBSERVATION_NORMALISER_KEYS if key in theirs}
