"""Everything that an SB3 model's future depends on. `model.save` keeps only a part of it, and as a pickle."""

import logging
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.save_util import recursive_getattr

from ..agents import ranks
from ..wrappers.state import episodes_state, load_episodes_state, load_normaliser_state, normaliser_state

log = logging.getLogger(__name__)

_COUNTERS = (
    "num_timesteps",
    "_n_updates",
    "_episode_num",
    "_n_calls",
    "_current_progress_remaining",
    "exploration_rate",
)
_EPISODE_LOGS = ("ep_info_buffer", "ep_success_buffer")
_IN_EPISODES = ("_last_obs", "_last_original_obs", "_last_episode_starts")


def policy_state(model: Any) -> dict[str, Any]:
    """What acting needs."""
    return {"weights": model.policy.state_dict(), "normaliser": normaliser_state(model.get_vec_normalize_env())}


def load_policy_state(model: Any, state: dict[str, Any]) -> None:
    model.policy.load_state_dict(state["weights"])
    load_normaliser_state(model.get_vec_normalize_env(), state["normaliser"])


def training_state(model: Any, callbacks: Mapping[str, Any]) -> dict[str, Any]:
    """The rest. A model or a callback adds state of its own by offering `state_dict` and `load_state_dict`."""
    variables = {name: recursive_getattr(model, name) for name in model._get_torch_save_params()[1]}
    return {
        "parts": {name: part.state_dict() for name, part in _parts(model, callbacks).items()},
        "variables": {name: value for name, value in variables.items() if value is not None},
        "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
        "episode_logs": {name: list(getattr(model, name) or ()) for name in _EPISODE_LOGS},
        "action_space": model.action_space.np_random.bit_generator.state,
        "replay_buffer": _buffer_state(getattr(model, "replay_buffer", None)),
        "episodes": _episodes(model),
    }


def load_training_state(model: Any, callbacks: Mapping[str, Any], state: dict[str, Any]) -> None:
    """Call it after `learn` has set up and reset the environments; those episodes go on if the saved ones cannot."""
    for name, part in _parts(model, callbacks).items():
        part.load_state_dict(state["parts"][name])
        if isinstance(part, th.optim.Optimizer):
            _lay_out_like_parameters(part)
    for name, value in state["variables"].items():
        recursive_getattr(model, name).data.copy_(value)
    vars(model).update(state["counters"])
    for name, rows in state["episode_logs"].items():
        setattr(model, name, deque(rows, maxlen=model._stats_window_size))
    model.action_space.np_random.bit_generator.state = state["action_space"]
    if state["replay_buffer"] is not None:
        _load_buffer(model.replay_buffer, state["replay_buffer"])

    episodes = state["episodes"]
    has_changed = episodes is not None and episodes["layout"] != _layout(model)
    if not ranks.total(episodes is None or has_changed):  # all go on or none does, since a reset involves all
        _load_episodes(model, episodes)
        return
    reason = "--workers has changed" if has_changed else "The simulator or a wrapper of it could not save its state"
    log.warning(f"{reason}, so the episodes restart. The run goes on, but not bit for bit as it would have.")
    # The first observations were scaled by empty statistics, or are of the first stage.
    if model.get_vec_normalize_env() is not None or "curriculum" in callbacks:
        model._last_obs = model.env.reset()
    if model.get_vec_normalize_env() is not None:
        model._last_original_obs = model.get_vec_normalize_env().get_original_obs()
    if state["replay_buffer"] is not None:
        _end_stored_episodes(model.replay_buffer)


def _lay_out_like_parameters(optimizer: th.optim.Optimizer) -> None:
    """A checkpoint has every tensor in C order, and a fused step pairs weights and moments by their place in memory."""
    for parameter, state in optimizer.state.items():
        for name, moment in state.items():
            if isinstance(moment, th.Tensor) and moment.shape == parameter.shape and not parameter.is_contiguous():
                state[name] = th.empty_like(parameter, dtype=moment.dtype).copy_(moment)


def _parts(model: Any, callbacks: Mapping[str, Any]) -> dict[str, Any]:
    parts = {name: recursive_getattr(model, name) for name in model._get_torch_save_params()[0] if name != "policy"}
    parts |= {"model": model} | {f"callback/{name}": callback for name, callback in callbacks.items()}
    return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}


def _layout(model: Any) -> int:
    return len(getattr(model.env.unwrapped, "processes", ()))


def _noises(model: Any) -> list[Any]:
    noises = getattr(model.action_noise, "noises", [model.action_noise])
    return [noise for noise in noises if hasattr(noise, "noise_prev")]


def _episodes(model: Any) -> dict[str, Any] | None:
    environments = episodes_state(model.env)
    if environments is None:
        return None
    return {
        "layout": _layout(model),
        "environments": environments,
        "attributes": {name: getattr(model, name) for name in _IN_EPISODES},
        "noises": [noise.noise_prev for noise in _noises(model)],
        "lstm": getattr(model, "_last_lstm_states", None),
    }


def _load_episodes(model: Any, state: dict[str, Any]) -> None:
    load_episodes_state(model.env, state["environments"])
    vars(model).update(state["attributes"])
    for noise, previous in zip(_noises(model), state["noises"]):
        noise.noise_prev = previous
    if state["lstm"] is not None:
        pairs = (tuple(th.as_tensor(part, device=model.device) for part in pair) for pair in state["lstm"])
        model._last_lstm_states = type(model._last_lstm_states)(*pairs)


def _buffer_arrays(buffer: Any) -> dict[str, np.ndarray]:
    arrays = {}
    for name, value in vars(buffer).items():
        for key, array in value.items() if isinstance(value, dict) else [("", value)]:
            if isinstance(array, np.ndarray) and array.dtype != object:
                arrays[f"{name}/{key}"] = array
    return arrays


def _buffer_state(buffer: Any) -> dict[str, Any] | None:
    if buffer is None:
        return None
    # One row beyond `pos`, where `optimize_memory_usage` keeps the newest observation.
    rows = None if buffer.full else buffer.pos + 1
    arrays = {name: a[:rows] if len(a) == buffer.buffer_size else a for name, a in _buffer_arrays(buffer).items()}
    return {"pos": buffer.pos, "full": buffer.full, "arrays": arrays}


def _load_buffer(buffer: Any, state: dict[str, Any]) -> None:
    buffer.pos, buffer.full = state["pos"], state["full"]
    for name, array in _buffer_arrays(buffer).items():
        saved = state["arrays"][name]
        array[: len(saved)] = saved


def _end_stored_episodes(buffer: Any) -> None:
    """Mark the newest stored steps as time-outs, so that no return runs on into a restarted episode."""
    if hasattr(buffer, "truncate_last_trajectory"):
        buffer.truncate_last_trajectory()
    elif buffer.handle_timeout_termination and buffer.size():
        running = buffer.dones[buffer.pos - 1] == 0
        buffer.dones[buffer.pos - 1, running] = buffer.timeouts[buffer.pos - 1, running] = 1
