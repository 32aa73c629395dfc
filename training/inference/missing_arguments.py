"""What `Policy.predict` does when its caller leaves out the action masks or the recurrent state."""

import weakref
from typing import Any

import numpy as np

from ...agents.common.spaces import as_parts
from ...wrappers.masks import MaskedActions


class MaskLookup:
    """Finds the masks in the environments of `Policy.make_env`, since SB3's `evaluate_policy` passes none."""

    def __init__(self) -> None:
        self._envs: weakref.WeakSet[MaskedActions] = weakref.WeakSet()

    def __reduce__(self) -> tuple[type, tuple]:
        """A copied or unpickled policy has made no environments."""
        return MaskLookup, ()

    def add(self, env: MaskedActions) -> None:
        self._envs.add(env)

    def have_masks(self) -> bool:
        return any(env.has_masks for env in self._envs)

    def masks_for(self, observation: Any, n_rows: int) -> np.ndarray | None:
        """Return the masks of the `n_rows` environments that stepped last, if `observation` is what they gave."""
        envs = sorted(self._envs, key=lambda env: env.observed_at)[-n_rows:]
        if len(envs) < n_rows or envs[0].last_observation is None:
            return None
        for key, given in as_parts(observation).items():
            present = np.array([as_parts(env.last_observation)[key] for env in envs], np.asarray(given).dtype)
            if not np.array_equal(present.ravel(), np.ravel(given), equal_nan=present.dtype.kind == "f"):
                return None
        return np.stack([env.current() for env in envs])


class DroppedStateCheck:
    """Raises if `predict` gets no state twice in a row, with different observations and no `episode_start`."""

    def __init__(self) -> None:
        self._previous: dict[str, np.ndarray] | None = None  # the last call's observation, if it had no state

    def __call__(self, observation: Any, state: Any, episode_start: np.ndarray | None) -> None:
        if state is not None or (episode_start is not None and np.all(episode_start)):
            self._previous = None
            return
        parts = {key: np.array(part) for key, part in as_parts(observation).items()}
        if self._previous is not None and not all(np.array_equal(parts[key], self._previous[key]) for key in parts):
            self._previous = None
            raise ValueError(
                "This policy remembers earlier observations, and got no state twice in a row. Pass the state back: "
                "action, state = policy.predict(obs, state). If each call starts an episode, pass episode_start=True."
            )
        self._previous = parts
