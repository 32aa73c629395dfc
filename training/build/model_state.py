"""Saving and loading all state that affects an SB3 model's training. `model.save` pickles, and keeps only a part."""

import logging
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import torch as th

from ...agents.common import internals, ranks
from ...wrappers.vec.state import (
    episodes_state,
    load_episodes_state,
    load_normaliser_state,
    normaliser_state,
    redistribute_state,
)
from .buffer_state import buffer_state, end_stored_episodes, load_buffer_state

log = logging.getLogger(__name__)

_COUNTERS = ("num_timesteps", *internals.COUNTERS, "exploration_rate")
_EPISODE_LOGS = ("ep_info_buffer", "ep_success_buffer")


def policy_state(model: Any) -> dict[str, Any]:
    """The state that acting needs: the policy's weights and the normaliser's statistics."""
    return {"weights": model.policy.state_dict(), "normaliser": normaliser_state(model.get_vec_normalize_env())}


def load_policy_state(model: Any, state: dict[str, Any]) -> None:
    model.policy.load_state_dict(state["weights"])
    load_normaliser_state(model.get_vec_normalize_env(), state["normaliser"])


def training_state(model: Any, callbacks: Mapping[str, Any]) -> dict[str, Any]:
    """All other state. A model or a callback adds its own by defining `state_dict` and `load_state_dict`."""
    buffer = getattr(model, "replay_buffer", None)
    return {
        "parts": {name: part.state_dict() for name, part in _stateful_parts(model, callbacks).items()},
        "variables": {name: value for name, value in internals.saved_tensors(model).items() if value is not None},
        "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
        "episode_logs": {name: list(getattr(model, name) or ()) for name in _EPISODE_LOGS},
        "action_space": model.action_space.np_random.bit_generator.state,
        "replay_buffer": None if buffer is None else buffer_state(buffer),
        "episodes": _episodes_state(model),
    }


def load_training_state(model: Any, callbacks: Mapping[str, Any], state: dict[str, Any]) -> None:
    """Restore `training_state`. Call it after `learn` has set up and reset the environments."""
    for name, part in _stateful_parts(model, callbacks).items():
        if name == "model" and name not in state["parts"]:  # its algorithm had no state of its own then
            continue
        part.load_state_dict(state["parts"][name])
        if isinstance(part, th.optim.Optimizer):
            _match_parameter_layout(part)
    for name, tensor in internals.saved_tensors(model).items():
        if name in state["variables"]:
            tensor.data.copy_(state["variables"][name])
    vars(model).update(_only(state["counters"], _COUNTERS))
    for name, rows in _only(state["episode_logs"], _EPISODE_LOGS).items():
        setattr(model, name, deque(rows, maxlen=internals.stats_window_size(model)))
    model.action_space.np_random.bit_generator.state = state["action_space"]
    if state["replay_buffer"] is not None:
        load_buffer_state(model.replay_buffer, state["replay_buffer"])

    if reason := _continue_episodes(model, state["episodes"]):
        log.warning(f"{reason}, so the episodes restart. The run goes on, but not bit for bit as it would have.")
        _restart_episodes(model)


def _only(saved: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The saved values with these names. A checkpoint is untrusted, so it must not choose which attributes are set."""
    return {name: saved[name] for name in names if name in saved}


def _continue_episodes(model: Any, state: dict[str, Any] | None) -> str | None:
    """Restore the episodes in progress, or return why not. All ranks decide together, since a reset involves all."""
    if ranks.all_reduce(state is None) or state is None:
        return "The simulator or a wrapper of it could not save its state"
    environments = redistribute_state(state["environments"], state["layout"], _n_workers(model))
    if ranks.all_reduce(environments is None) or environments is None:
        return "--workers has changed, and this simulator cannot move an episode to another process"
    load_episodes_state(model.env, environments)
    if ranks.all_reduce(episodes_state(model.env) is None):
        return "The environment has no state_dict(), and the same np_random and actions gave another episode"
    vars(model).update(_only(state["attributes"], internals.LAST_STEP))
    for noise, previous in zip(_stateful_noises(model), state["noises"]):
        noise.noise_prev = previous
    if state["lstm"] is not None:
        pairs = (tuple(th.as_tensor(part, device=model.device) for part in pair) for pair in state["lstm"])
        internals.set_last_lstm_states(model, type(internals.last_lstm_states(model))(*pairs))
    return None


def _restart_episodes(model: Any) -> None:
    # `learn` has reset the environments already, but before the normaliser and the callbacks were restored.
    internals.reset_env(model)
    if getattr(model, "replay_buffer", None) is not None:
        end_stored_episodes(model.replay_buffer)


def _match_parameter_layout(optimizer: th.optim.Optimizer) -> None:
    """A checkpoint stores tensors in C order, but a fused optimiser needs moments laid out like their parameter."""
    for parameter, state in optimizer.state.items():
        for name, moment in state.items():
            if isinstance(moment, th.Tensor) and moment.shape == parameter.shape and not parameter.is_contiguous():
                state[name] = th.empty_like(parameter, dtype=moment.dtype).copy_(moment)


def _stateful_parts(model: Any, callbacks: Mapping[str, Any]) -> dict[str, Any]:
    parts = {name: part for name, part in internals.saved_modules(model).items() if name != "policy"}
    parts |= {"model": model} | {f"callback/{name}": callback for name, callback in callbacks.items()}
    return {name: part for name, part in parts.items() if hasattr(part, "state_dict")}


def _n_workers(model: Any) -> int:
    return len(getattr(model.env.unwrapped, "processes", ()))


def _stateful_noises(model: Any) -> list[Any]:
    noises = getattr(model.action_noise, "noises", [model.action_noise])
    return [noise for noise in noises if hasattr(noise, "noise_prev")]


def _episodes_state(model: Any) -> dict[str, Any] | None:
    environments = episodes_state(model.env)
    if environments is None:
        return None
    return {
        "layout": _n_workers(model),
        "environments": environments,
        "attributes": {name: getattr(model, name) for name in internals.LAST_STEP},
        "noises": [noise.noise_prev for noise in _stateful_noises(model)],
        "lstm": internals.last_lstm_states(model),
    }
