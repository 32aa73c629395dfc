"""Learning from the mirror images of stored steps, for a body whose two sides are alike."""

from collections.abc import Sequence
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize


def check_mirror(key: str, order: Any, space: spaces.Space) -> None:
    """A mirror exchanges pairs of a vector's entries, and leaves the others where they are."""
    cure = "Set algo.mirror_observations and algo.mirror_actions to null to learn without mirror images."
    if not isinstance(space, spaces.Box) or len(space.shape) != 1:
        raise ValueError(f"{key} needs a vector, and the task has {space}. {cure}")
    size = space.shape[0]
    is_list = isinstance(order, list | tuple) and all(type(index) is int for index in order)
    if not (is_list and sorted(order) == list(range(size)) and [order[index] for index in order] == sorted(order)):
        raise ValueError(
            f"{key} is {order}, and should list the indices 0 to {size - 1} with the left and right ones exchanged. "
            f"{cure}"
        )
    if (space.low[list(order)] != space.low).any() or (space.high[list(order)] != space.high).any():
        raise ValueError(f"{key} exchanges entries that have different bounds. {cure}")


def mirror_half(
    steps: ReplayBufferSamples, observations: Sequence[int], actions: Sequence[int], normaliser: VecNormalize | None
) -> None:
    """Replace every second step with its mirror image, in place. It keeps its reward."""
    steps.actions[::2] = steps.actions[::2, list(actions)]
    for rows in (steps.observations[::2], steps.next_observations[::2]):
        if normaliser is None:
            rows[:] = rows[:, list(observations)]
        else:  # the two sides' statistics differ
            raw: Any = normaliser.unnormalize_obs(rows.cpu().numpy())
            rows[:] = th.as_tensor(normaliser.normalize_obs(raw[:, list(observations)]))
