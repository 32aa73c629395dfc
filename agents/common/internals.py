"""Every use of another library's private names. After upgrading a library, check this module first."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import Any

# SB3 spells its interface for subclasses with underscores. A subclass may override these names, and use them through
# `self` or `super()`.
SUBCLASS_HOOKS = frozenset().union(
    ("_setup_model", "_setup_learn", "_setup_lr_schedule", "_init_callback", "_sample_action", "_do_one_update"),
    ("_update_info_buffer", "_update_learning_rate", "_update_current_progress_remaining"),
    ("_excluded_save_params", "_get_torch_save_params"),
    # Policies
    ("_build", "_predict", "_get_action_dist_from_latent", "_get_constructor_parameters", "_dummy_schedule"),
    # Callbacks
    ("_on_training_start", "_on_rollout_start", "_on_step", "_on_rollout_end", "_on_training_end"),
    # VecEnvs. `reset` has to read the seeds and options that `seed` and `set_options` left for it.
    ("_get_indices", "_save_obs", "_obs_from_buf", "_seeds", "_options", "_reset_seeds", "_reset_options"),
)

# Attributes of a model that a checkpoint stores under these names. SB3 can restore them only from a pickle.
COUNTERS = ("_n_updates", "_episode_num", "_n_calls", "_current_progress_remaining")
LAST_STEP = ("_last_obs", "_last_original_obs", "_last_episode_starts")


def _replace_method(model: Any, name: str, function: Callable[..., Any]) -> None:
    """Replace a method of this one model, and keep the replacement out of any `.zip` that a callback saves."""
    excluded = {*model._excluded_save_params(), name, "_excluded_save_params"}
    vars(model).update({name: function, "_excluded_save_params": lambda: list(excluded)})


def n_updates(model: Any) -> int:
    """The model's count of updates, which SB3 only logs."""
    return model._n_updates


def count_updates(model: Any, count: int = 1) -> None:
    """An algorithm's `train` has to advance SB3's counter itself."""
    model._n_updates += count


def progress_remaining(model: Any) -> float:
    """The argument of SB3's schedules, which has no getter. It goes below 0 if the last rollout overshoots."""
    return model._current_progress_remaining


def pin_progress_remaining(model: Any, remaining: float) -> None:
    """Set the argument of the schedules, and stop SB3 from recomputing it: no callback runs after that."""
    model._current_progress_remaining = remaining
    _replace_method(model, "_update_current_progress_remaining", lambda *args, **kwargs: None)


def start_step(model: Any) -> int:
    """The step at which this call of `learn` began. SB3 measures `time/fps` from it."""
    return model._num_timesteps_at_start


def set_start_step(model: Any, step: int) -> None:
    """For a checkpoint that is loaded inside `learn`, after SB3 has noted the step."""
    model._num_timesteps_at_start = step


def stats_window_size(model: Any) -> int:
    """The constructor's `stats_window_size`, which has no getter."""
    return model._stats_window_size


def act_from_first_step(model: Any) -> None:
    """Skip an off-policy model's random actions before `learning_starts`, which has no switch for them alone."""
    if sample_action := getattr(model, "_sample_action", None):
        _replace_method(model, "_sample_action", lambda _, *args, **kwargs: sample_action(0, *args, **kwargs))


def last_observation(model: Any) -> Any:
    """The observation that the next action answers. In `on_step` it is still the one before `locals["new_obs"]`."""
    return model._last_obs


def last_original_observation(model: Any) -> Any:
    """The last observation before `VecNormalize`. An on-policy model that has none was trained without one."""
    return model._last_original_obs


def reset_env(model: Any) -> None:
    """Start new episodes in the middle of `learn`. SB3 resets only on entering it."""
    model._last_obs = model.env.reset()
    if (normaliser := model.get_vec_normalize_env()) is not None:
        model._last_original_obs = normaliser.get_original_obs()


def last_lstm_states(model: Any) -> Any:
    """A recurrent model's `RNNStates` between two rollouts, which even `save` leaves out; None for other models."""
    return getattr(model, "_last_lstm_states", None)


def set_last_lstm_states(model: Any, states: Any) -> None:
    model._last_lstm_states = states


def saved_modules(model: Any) -> dict[str, Any]:
    """The networks and optimisers that `model.save` stores, by dotted name. SB3 has no public list of them."""
    return {name: attrgetter(name)(model) for name in model._get_torch_save_params()[0]}


def saved_tensors(model: Any) -> dict[str, Any]:
    """The loose tensors that `model.save` stores, such as a learned entropy coefficient. Some may be None."""
    return {name: attrgetter(name)(model) for name in model._get_torch_save_params()[1]}


def constructor_parameters(policy: Any) -> dict[str, Any]:
    """The keywords that build a policy like this one. SB3 uses them only in `policy.save`."""
    return policy._get_constructor_parameters()


def deterministic_actions(policy: Any, observations: Any) -> Any:
    """`predict` from tensors to tensors. The public one goes through NumPy, and rescales the actions."""
    return policy._predict(observations, deterministic=True)


def action_distribution(policy: Any, latent_pi: Any) -> Any:
    """An actor-critic's action head alone. The public `get_distribution` starts from observations."""
    return policy._get_action_dist_from_latent(latent_pi)


def forget_her_episodes(buffer: Any) -> None:
    """`HerReplayBuffer` samples by a table of episodes, which its `reset` does not clear."""
    buffer.ep_length[:] = buffer._current_ep_start[:] = 0


def after_backward(callback: Callable[[], None]) -> None:
    """From a gradient hook, have torch call `callback` when this backward pass ends, as its own DDP does."""
    from torch.autograd import Variable

    Variable._execution_engine.queue_callback(callback)


@contextmanager
def distributions_unchecked() -> Iterator[None]:
    """Turn off torch's validation of distributions, which makes a GPU synchronise. The setting has no getter."""
    from torch.distributions import Distribution

    before = Distribution._validate_args
    Distribution.set_default_validate_args(False)
    try:
        yield
    finally:
        Distribution.set_default_validate_args(before)


def forget_pickled_classes(package: str) -> None:
    """Make cloudpickle forget the classes of `package` that it has pickled by value.

    Otherwise, loading such a pickle in the same process replaces the methods of the real classes with copies.
    """
    import cloudpickle

    remembered = cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID
    for key in [key for key, kind in remembered.items() if kind.__module__.partition(".")[0] == package]:
        del remembered[key]
