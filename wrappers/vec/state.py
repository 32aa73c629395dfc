"""Saving and restoring the state of a VecEnv and of SB3's wrappers around it, which have no `state_dict`."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecMonitor, VecNormalize

_EPISODE_ATTRIBUTES = {
    VecMonitor: ("episode_returns", "episode_lengths"),
    VecNormalize: ("returns", "old_obs", "old_reward"),
}


def episodes_state(venv: VecEnv) -> dict[str, Any] | None:
    """The state of the episodes in progress, or None if the simulator cannot save them."""
    simulator: Any = venv.unwrapped
    state = simulator.state_dict() if hasattr(simulator, "state_dict") else None
    if state is None:
        return None
    wrappers = [copy.deepcopy(getattr(owner, name)) for owner, name in _episode_attributes(venv)]
    return {"simulator": state, "wrappers": wrappers}


def load_episodes_state(venv: VecEnv, state: dict[str, Any]) -> None:
    simulator: Any = venv.unwrapped
    simulator.load_state_dict(state["simulator"])
    for (owner, name), value in zip(_episode_attributes(venv), state["wrappers"]):
        setattr(owner, name, value)


def redistribute_state(state: dict[str, Any], before: int, workers: int) -> dict[str, Any] | None:
    """Redistribute an `episodes_state` that was saved with `before` workers over `workers` (0 means in-process).

    Returns None if that is impossible: a batch simulator has one state for all the environments of its process.
    """
    if before == workers:
        return state
    if "seats" in state["simulator"]:  # an OpponentVecEnv's state, which contains its game's
        game = redistribute_state({"simulator": state["simulator"]["game"]}, before, workers)
        return game and state | {"simulator": state["simulator"] | {"game": game["simulator"]}}
    parts = state["simulator"]["workers"] if before else [state["simulator"]]
    if len(parts) != max(workers, 1):
        if any(part.keys() != {"envs"} for part in parts):
            return None
        envs = [env for part in parts for env in part["envs"]]
        shares = np.array_split(np.arange(len(envs)), max(workers, 1))  # as SubprocVecEnv shares them
        parts = [{"envs": [envs[index] for index in share]} for share in shares]
    return state | {"simulator": {"workers": parts} if workers else parts[0]}


def _episode_attributes(venv: VecEnv) -> Iterator[tuple[object, str]]:
    """Yield (owner, name) for each wrapper attribute that belongs to the episodes in progress."""
    while isinstance(venv, VecEnvWrapper):
        for kind, names in _EPISODE_ATTRIBUTES.items():
            if isinstance(venv, kind):
                yield from ((venv, name) for name in names if hasattr(venv, name))
        if isinstance(venv, VecFrameStack):
            stacks = getattr(venv.stacked_obs, "sub_stacked_observations", {"": venv.stacked_obs})
            yield from ((stack, "stacked_obs") for stack in stacks.values())
        venv = venv.venv


def normaliser_state(normaliser: VecNormalize | None) -> dict[str, Any]:
    return {name: copy.deepcopy(vars(moments)) for name, moments in running_moments(normaliser).items()}


def load_normaliser_state(normaliser: VecNormalize | None, state: dict[str, Any]) -> None:
    for name, moments in running_moments(normaliser).items():
        if name in state:
            vars(moments).update(copy.deepcopy(state[name]))


def running_moments(normaliser: VecNormalize | None) -> dict[str, Any]:
    if normaliser is None:
        return {}
    observations = normaliser.obs_rms if normaliser.norm_obs else {}
    by_key = observations if isinstance(observations, dict) else {"": observations}
    return {"return": normaliser.ret_rms} | {f"observation/{key}": moments for key, moments in by_key.items()}
