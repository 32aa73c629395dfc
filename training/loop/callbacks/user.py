"""The user's own callbacks, and ending a run at a callback's request."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.utils import set_random_seed

from ....agents.common import ranks
from ...common.errors import InputError, as_input_error
from ...common.plugins import import_class
from ...config.plan import Plan
from ...config.run import class_entries

log = logging.getLogger(__name__)

# What every callback counts, and what SB3's own remember. None of those offers a `state_dict`.
_COUNTERS = (
    *("n_calls", "num_timesteps", "last_time_trigger", "n_episodes", "no_improvement_evals"),
    *("best_mean_reward", "last_mean_reward", "last_best_mean_reward"),
)


class StopTraining(Exception):
    """Ends `learn` between two updates. SB3 itself can stop only after another step, in the middle of a rollout."""


def users_callbacks(plan: Plan, given: Any) -> dict[str, BaseCallback]:
    """Those in `algo.callback`, then those `given` in Python, by the names under which a checkpoint keeps them."""
    callbacks = []
    for name, keywords in class_entries(plan.algo.callback):
        with as_input_error(TypeError, ValueError, AssertionError, lead=f"The callback {name} cannot be made: "):
            kind = import_class(name, BaseCallback, ["stable_baselines3.common.callbacks"])
            set_random_seed(plan.run.seed)  # it may draw, as for a network of its own. The model seeds them anew.
            callbacks.append(kind(**keywords))
    seen: Counter[str] = Counter()
    named = {}
    for callback in _flattened([*callbacks, *(given if isinstance(given, list | tuple) else [given] if given else [])]):
        seen.update([label := type(callback).__name__])
        named[label if seen[label] == 1 else f"{label} {seen[label]}"] = callback
    return named


def _flattened(callbacks: Iterable[Any]) -> Iterator[BaseCallback]:
    for callback in callbacks:
        if not isinstance(callback, BaseCallback):
            raise InputError(f"{callback!r} is no SB3 callback. Give instances of subclasses of BaseCallback.")
        yield from _flattened(callback.callbacks) if type(callback) is CallbackList else [callback]


class UserCallbacks(CallbackList):
    """Runs the callbacks of the user's own methods, then the user's other callbacks.

    It comes after the checkpoint callback. So `_on_training_start` sees the restored model, and `_on_rollout_start`
    runs once for each rollout, whether or not the run is resumed there.
    """

    def __init__(self, named: Mapping[str, BaseCallback]) -> None:
        super().__init__(list(named.values()))
        self.named, self.is_stop_requested = named, False
        self._saved: dict[str, Any] = {}  # once training has started, only of callbacks that this call was not given

    def _on_training_start(self) -> None:
        super()._on_training_start()
        for name in self.named.keys() & self._saved.keys():
            _load_state(self.named[name], self._saved.pop(name))
        if self._saved:
            log.warning(
                f"This run was trained with the callbacks {', '.join(self._saved)}, and goes on without them. Their "
                "state is kept, for when you give them again, in algo.callback or run_training(callbacks=...)."
            )

    def _on_step(self) -> bool:
        self.is_stop_requested |= not super()._on_step()
        return True

    def state_dict(self) -> dict[str, Any]:
        return self._saved | {name: _state(callback) for name, callback in self.named.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """It takes effect after the callbacks' `_on_training_start`, which may set their first values."""
        self._saved = dict(state)


def _nested(callback: BaseCallback) -> list[BaseCallback]:
    """The callbacks that this one runs, as a `CallbackList`, an `EventCallback` or an `EvalCallback` does."""
    single = (getattr(callback, name, None) for name in ("callback", "callback_on_new_best"))
    return [each for each in (*getattr(callback, "callbacks", ()), *single) if isinstance(each, BaseCallback)]


def _state(callback: Any) -> dict[str, Any]:
    return {
        "counters": {name: value for name in _COUNTERS if isinstance(value := getattr(callback, name, None), Real)},
        "own": callback.state_dict() if hasattr(callback, "state_dict") else None,
        "nested": [_state(each) for each in _nested(callback)],
    }


def _load_state(callback: Any, state: dict[str, Any]) -> None:
    vars(callback).update({name: value for name, value in state["counters"].items() if name in _COUNTERS})
    if state["own"] is not None and hasattr(callback, "load_state_dict"):
        callback.load_state_dict(state["own"])
    for each, saved in zip(_nested(callback), state["nested"]):
        _load_state(each, saved)


class StopCallback(BaseCallback):
    """Ends the run after the present update, once a user's callback has returned False or a method's sets `ends_run`.

    Stopping in the middle of a rollout would lose that rollout, and the run could not be resumed exactly.
    """

    def __init__(self, builtin: Iterable[BaseCallback], users: UserCallbacks) -> None:
        super().__init__()
        self.builtin, self.users = list(builtin), users

    def _on_rollout_start(self) -> None:
        if any(getattr(callback, "ends_run", False) for callback in self.builtin):
            reason = "its target is reached"
        elif self.users.callbacks and ranks.all_reduce(self.users.is_stop_requested).any():
            reason = "a callback has asked for that"
        else:
            return
        log.info(f"The run ends at step {self.model.num_timesteps:,}, since {reason}.")
        raise StopTraining

    def _on_step(self) -> bool:
        return True
