"""The counterpart, for actions, of Gymnasium's `FlattenObservation`."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .masks import choice_counts

UNBOUNDED = 10.0  # SB3 needs finite bounds


class FlattenAction(gym.ActionWrapper):
    """Gives SB3 one flat action in place of a `Dict` or `Tuple` of actions, or of an unbounded `Box`.

    If all parts are discrete, the new space is a `MultiDiscrete`. Otherwise it is a `Box`, in which a discrete part has
    one number per choice and takes the argmax.

    :param bound: replaces any infinite bound.
    """

    def __init__(self, env: gym.Env, bound: float = UNBOUNDED) -> None:
        super().__init__(env)
        self._parts = list(_leaves(env.action_space))
        if unknown := [part for part in self._parts if not (choice_counts(part) or isinstance(part, spaces.Box))]:
            raise ValueError(f"it cannot flatten {unknown[0]}. Write a gymnasium.ActionWrapper for that.")
        self._is_discrete = all(map(choice_counts, self._parts))
        if self._is_discrete:
            self.action_space = spaces.MultiDiscrete([count for part in self._parts for count in choice_counts(part)])
        else:
            bounds = np.concatenate([_bounds(part) for part in self._parts], axis=1, dtype=np.float32)
            self.action_space = spaces.Box(*np.nan_to_num(bounds, neginf=-bound, posinf=bound))

    def action(self, action: Any) -> Any:
        numbers, values = iter(np.ravel(action).tolist()), []
        for part in self._parts:
            if not (counts := choice_counts(part)):
                value = np.array([next(numbers) for _ in np.ndindex(part.shape)])
            elif self._is_discrete:
                value = np.array([next(numbers) for _ in counts])
            else:
                value = np.array([np.argmax([next(numbers) for _ in range(count)]) for count in counts])
            value = value.reshape(part.shape) + getattr(part, "start", 0)
            values.append(np.asarray(value if part.dtype.kind == "f" else np.rint(value), part.dtype)[()])
        return _unflatten(self.env.action_space, iter(values))


def _leaves(space: spaces.Space) -> Iterator[Any]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for member in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            yield from _leaves(member)
    else:
        yield space


def _bounds(part: Any) -> np.ndarray:
    """The low and high bounds of one part in the flat `Box`, (2, size)."""
    if counts := choice_counts(part):
        return np.repeat([[-1.0], [1.0]], sum(counts), axis=1)
    return np.stack([part.low.ravel(), part.high.ravel()])


def _unflatten(space: spaces.Space, values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _unflatten(member, values) for key, member in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_unflatten(member, values) for member in space.spaces)
    return next(values)
