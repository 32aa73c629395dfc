"""Finding a user's reward or observation by name, calling it, and checking what it returns."""

import difflib
import inspect
import traceback
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.batch import SimulatorGone
from ...common.importing import ModuleError, import_named_module
from ..settings import observation_key
from .state import DrivingState

_HOOKS = ("reset", "step", "state_dict", "load_state_dict")
_PLAIN_DATA = np.ndarray | np.number | np.bool_ | int | float


class UserCodeError(SimulatorGone, ValueError):
    """A user's reward or observation has failed. Before a run starts this is bad input, and later it ends the run."""


class UserCode:
    """A function of the state, or this batch's own instance of a class whose instances are such functions.

    :param key: the setting that names it, for messages.
    """

    def __init__(self, key: str, name: str, n_envs: int) -> None:
        self.name, self._title, self._n_envs = name, f"{name} in {key}", n_envs
        self.definition = found = self._find()
        if isinstance(found, type):
            takes_size = "n_envs" in inspect.signature(found).parameters
            found = self._run(found, **({"n_envs": n_envs} if takes_size else {}))
        elif any(hasattr(found, hook) for hook in _HOOKS):
            raise self.error("is an instance, so training and validation would share its state. Name its class.")
        if not callable(found):
            raise self.error("cannot be called. Name a function of the state, or a class with __call__(self, state).")
        if hasattr(found, "state_dict") != hasattr(found, "load_state_dict"):
            raise self.error("has only one of state_dict and load_state_dict. Give it both, or neither.")
        self._function: Any = found

    def error(self, problem: str) -> UserCodeError:
        return UserCodeError(f"{self._title} {problem}")

    def reset(self, state: DrivingState, indices: np.ndarray) -> None:
        if hasattr(self._function, "reset"):
            self._run(self._function.reset, state, indices.copy())

    def step(self, state: DrivingState) -> None:
        if hasattr(self._function, "step"):
            self._run(self._function.step, state)

    def state_dict(self) -> Any:
        """With no `state_dict` of its own, an instance's state is its arrays and numbers."""
        if hasattr(self._function, "state_dict"):
            return deepcopy(self._run(self._function.state_dict))
        attributes = getattr(self._function, "__dict__", {}) if isinstance(self.definition, type) else {}
        return {name: deepcopy(value) for name, value in attributes.items() if isinstance(value, _PLAIN_DATA)}

    def load_state_dict(self, state: Any) -> None:
        if hasattr(self._function, "load_state_dict"):
            self._run(self._function.load_state_dict, deepcopy(state))
        elif state:
            vars(self._function).update(deepcopy(state))

    def _find(self) -> Any:
        module_name, _, attribute = self.name.partition(":")
        try:
            module = import_named_module(module_name)
        except ModuleError as error:
            raise self.error(f"cannot be found. {error}") from error
        except Exception as error:
            raise self._failure(error) from error
        if not hasattr(module, attribute):
            names = {name.lower(): name for name, value in vars(module).items() if callable(value)}
            guesses = [
                f"Did you mean {names[near]}? " for near in difflib.get_close_matches(attribute.lower(), names, 1)
            ]
            place = getattr(module, "__file__", None) or module_name
            raise self.error(f"cannot be found: {place} has no {attribute}. {''.join(guesses)}Names keep their case.")
        return getattr(module, attribute)

    def _run(self, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Exception as error:
            raise self._failure(error) from error

    def _failure(self, error: Exception) -> UserCodeError:
        """Commands print no traceback for this error, so it names the last line of the user's module that ran."""
        frames = traceback.walk_tb(error.__traceback__)
        lines = [(frame, line) for frame, line in frames if frame.f_globals.get("__name__") == self.name.split(":")[0]]
        place = f" at line {lines[-1][1]} of {Path(lines[-1][0].f_code.co_filename).name}" if lines else ""
        if "read-only" in str(error):
            cure = "The state and its arrays cannot be changed: work on a .copy(), or write a = a + b for a += b."
        elif isinstance(error, AttributeError) and isinstance(error.obj, DrivingState):
            cure = f"The state has {', '.join(name for name in dir(error.obj) if name[0] != '_' and name != 'expire')}."
        elif isinstance(error, TypeError) and not lines:
            cure = "The calls are Class(n_envs) or Class(), reset(state, indices), step(state) and function(state)."
        else:
            cure = "Correct it."
        return self.error(f"raised {type(error).__name__}{place}: {str(error).rstrip('.')}. {cure}")

    def _values(
        self, state: DrivingState, shape: tuple[int, ...], dtype: np.dtype, rows: np.ndarray | slice
    ) -> np.ndarray:
        """Call the function, and return these rows of its result. `shape` and `dtype` are those of one row."""
        values, expected = self._run(self._function, state), (self._n_envs, *shape)
        if not isinstance(values, np.ndarray) or values.shape != expected:
            found = f"the shape {values.shape}" if isinstance(values, np.ndarray) else f"a {type(values).__name__}"
            raise self.error(
                f"returned {found}. Return a NumPy array of the shape {expected}, with a row for each of the "
                "state.n_envs environments."
            )
        if not np.can_cast(values.dtype, dtype, "same_kind" if dtype.kind == "f" else "safe"):
            raise self.error(f"returned {values.dtype}, which does not fit {dtype}. Convert it with .astype().")
        with np.errstate(over="ignore"):
            values = values[rows].astype(dtype)
        if dtype.kind == "f" and not np.isfinite(values).all():
            raise self.error(
                "returned NaN or infinity. Look for a division by 0, as by the speed of a standing car, and clip "
                "distances, which are infinite when nothing is in sight."
            )
        return values


class UserReward(UserCode):
    def __init__(self, name: str, n_envs: int) -> None:
        super().__init__("env.reward", name, n_envs)

    def __call__(self, state: DrivingState) -> np.ndarray:
        return self._values(state, (), np.dtype(np.float32), slice(None))


class UserObservation(UserCode):
    def __init__(self, name: str, n_envs: int) -> None:
        super().__init__("env.observations", name, n_envs)
        space = getattr(self._function, "space", None)
        if not isinstance(space, spaces.Box) or not space.shape:
            raise self.error(
                f"has {'no space' if space is None else f'the space {space}'}. Make it a class whose attribute `space` "
                "is the gymnasium.spaces.Box of one environment's observation, such as Box(-1, 1, (4,))."
            )
        self.key, self.space = observation_key(name), space

    def __call__(self, state: DrivingState, rows: np.ndarray | slice) -> np.ndarray:
        return self._values(state, self.space.shape, np.dtype(self.space.dtype), rows)
