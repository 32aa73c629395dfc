"""The callbacks that methods and the user add to a run."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.utils import set_random_seed

from ....agents.common import ranks
from ...common.errors import InputError, as_input_error
from ...common.plugins import import_class
from ...config.plan import Plan
from ...config.run import class_entries

log = logging.getLogger(__name__)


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


class AddedCallbacks(CallbackList):
    """Runs the methods' callbacks, then the user's.

    One that returns False from `_on_step`, or sets `ends_run`, ends the run after the present update. Stopping in
    the middle of a rollout would lose that rollout, and the run could not be resumed exactly.
    """

    def __init__(self, methods: Mapping[str, BaseCallback], users: Mapping[str, BaseCallback]) -> None:
        super().__init__([*methods.values(), *users.values()])
        self.methods, self.users = methods, users
        self._is_stop_requested = False
        self._absent: dict[str, Any] = {}  # the saved state of callbacks that this call was not given

    def _on_step(self) -> bool:
        self._is_stop_requested |= not super()._on_step()
        return True

    def _on_rollout_start(self) -> None:
        # An off-policy update may follow a single step, so a run with no added callbacks should pay nothing here.
        if self.callbacks and ranks.all_reduce(self._is_stop_requested).any():
            log.info(f"The run ends at step {self.model.num_timesteps:,}, since a callback has asked for that.")
            raise StopTraining
        super()._on_rollout_start()
        if any(getattr(callback, "ends_run", False) for callback in self.callbacks):
            log.info(f"The run ends at step {self.model.num_timesteps:,}, since its target is reached.")
            raise StopTraining

    def state_dict(self) -> dict[str, Any]:
        """The state of the user's callbacks, and how often each callback was called. `parts` has the methods'."""
        users = {
            name: {"n_calls": each.n_calls, "state": each.state_dict() if hasattr(each, "state_dict") else None}
            for name, each in self.users.items()
        }
        return {"methods": {name: each.n_calls for name, each in self.methods.items()}, "users": self._absent | users}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, callback in self.methods.items():
            callback.n_calls = state.get("methods", {}).get(name, 0)
        for name, saved in state.get("users", {}).items():
            if (own := self.users.get(name)) is None:
                self._absent[name] = saved
                continue
            own.n_calls = saved["n_calls"]
            if saved["state"] is not None and hasattr(own, "load_state_dict"):
                own.load_state_dict(saved["state"])
        if self._absent:
            log.warning(
                f"This run was trained with the callbacks {', '.join(self._absent)}, and goes on without them. Their "
                "state is kept: to use them again, resume with run_training(resume=..., callbacks=...)."
            )
