"""What every reader yields, and the checks that make it fit an environment."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...spaces import as_parts, from_parts, members, outline
from ..store import DemonstrationError

MAX_EPISODE_GB = 4  # one episode is held in memory at a time


class Episode(NamedTuple):
    observations: Any  # T + 1 rows; an array, or a dict of them
    actions: np.ndarray  # T rows
    rewards: np.ndarray | None


def check_size(shape: Sequence[int], dtype: np.dtype) -> None:
    if np.prod(shape, dtype=float) * dtype.itemsize > MAX_EPISODE_GB << 30:
        raise ValueError(f"an episode is over the limit of {MAX_EPISODE_GB} GB")


def fitted(episode: Episode, observation_space: spaces.Space, action_space: spaces.Space) -> Episode:
    """The episode in the spaces' own shapes and types."""
    parts, wanted = as_parts(episode.observations), members(observation_space)
    if not wanted.keys() <= parts.keys():
        found = f"the keys {', '.join(parts)}" if "" not in parts else "no keys"
        raise DemonstrationError(
            f"have observations with {found}, but the environment's are {outline(observation_space)}"
        )
    observations = {key: _fitted(parts[key], space, f"observations {key}".strip()) for key, space in wanted.items()}
    actions = _fitted(episode.actions, action_space, "actions")
    if isinstance(action_space, spaces.Box):  # SB3's policies are often recorded before their actions are clipped
        actions = actions.clip(action_space.low, action_space.high)
    n_rewards = len(actions) if episode.rewards is None else len(episode.rewards)
    if any(len(rows) != len(actions) + 1 for rows in observations.values()) or n_rewards != len(actions):
        raise ValueError("an episode does not have one observation more than it has actions and rewards")
    return Episode(from_parts(observations), actions, episode.rewards)


def _fitted(rows: np.ndarray, space: spaces.Space, what: str) -> np.ndarray:
    shape = space.shape or ()
    if rows.ndim == 4 and rows.shape[1:] != shape and (*rows.shape[2:], rows.shape[1]) == shape:
        rows = rows.transpose(0, 2, 3, 1)  # recorded behind SB3's VecTransposeImage
    if np.prod(rows.shape[1:]) == np.prod(shape) == 1:
        rows = rows.reshape(-1, *shape)
    if rows.shape[1:] != shape or rows.dtype.kind not in "biuf":
        found = "x".join(map(str, rows.shape[1:])) or "scalar"
        raise DemonstrationError(f"have {what} {rows.dtype.name} {found}, but the environment's are {outline(space)}")
    if not np.isfinite(rows).all():
        raise ValueError(f"its {what} hold NaN or infinity")
    cast = rows.astype(space.dtype)
    is_choice = not isinstance(space, spaces.Box)
    if cast.dtype.kind != "f" and (
        (cast != rows).any() or (is_choice and not all(map(space.contains, np.unique(cast, axis=0))))
    ):
        raise DemonstrationError(f"have {what} from {rows.min():g} to {rows.max():g} that are not all in {space}")
    return cast
