"""The episode that every reader yields, and its checks against an environment's spaces."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from ...common.spaces import as_parts, from_parts, members, outline
from .bounds import are_far_outside, bounds_of, range_of

MAX_EPISODE_GB = 4  # one episode is held in memory at a time


class Episode(NamedTuple):
    name: str  # for messages, such as "episode 3"
    observations: Any  # T + 1 rows, or T if the final one was not kept; an array, or a dict of them
    actions: Any  # T rows
    rewards: np.ndarray | None
    terminated: bool | None = None  # None if the format does not tell termination from truncation


class EpisodeMismatch(Exception):
    """An episode does not match the spaces. The message completes "episode 3 has ..."."""


class InvalidEpisode(Exception):
    """An episode is malformed. The message completes "episode 3 has ...", and then gives the cure."""


def check_size(shape: Sequence[int], dtype: np.dtype) -> None:
    if np.prod(shape, dtype=float) * dtype.itemsize > MAX_EPISODE_GB << 30:
        raise ValueError(f"an episode is over the limit of {MAX_EPISODE_GB} GB")


def conform(episode: Episode, observation_space: spaces.Space, action_space: spaces.Space) -> Episode:
    """Check an episode, and cast it to the spaces' shapes and dtypes. Actions are not clipped here."""
    parts, wanted = as_parts(episode.observations), members(observation_space)
    if not wanted.keys() <= parts.keys():
        found = f"the keys {', '.join(sorted(parts))}" if "" not in parts else "no keys"
        raise EpisodeMismatch(f"observations with {found}, but the environment's are {outline(observation_space)}")
    observations = {
        key: _conform_array(parts[key], space, f"observations {key}".strip()) for key, space in wanted.items()
    }
    actions = _conform_array(episode.actions, action_space, "actions")
    if isinstance(action_space, spaces.Box) and are_far_outside(actions, action_space):
        raise InvalidEpisode(
            f"actions {range_of(actions)}, but the environment's go {bounds_of(action_space)}. "
            "Rescale them to that range; or clip them, if they are a policy's own samples and already in its units."
        )
    counts = {len(rows) for rows in observations.values()}
    if counts not in ({len(actions)}, {len(actions) + 1}):
        raise InvalidEpisode(
            f"{' or '.join(map(str, sorted(counts)))} observations for {len(actions)} actions. "
            "Keep the observation before each action and the one after the last, or take that episode out."
        )
    rewards = None if episode.rewards is None else _require_finite(np.ravel(episode.rewards), "rewards")
    if rewards is not None and len(rewards) != len(actions):
        raise InvalidEpisode(
            f"{len(rewards)} rewards for {len(actions)} actions. Keep one for each, or take that episode out."
        )
    return episode._replace(observations=from_parts(observations), actions=actions, rewards=rewards)


def _conform_array(rows: Any, space: spaces.Space, what: str) -> np.ndarray:
    shape = space.shape or ()
    if isinstance(rows, dict):
        raise EpisodeMismatch(
            f"{what} with the keys {', '.join(sorted(rows))}, but the environment's are {outline(space)}"
        )
    if rows.ndim == 4 and rows.shape[1:] != shape and (*rows.shape[2:], rows.shape[1]) == shape:
        rows = rows.transpose(0, 2, 3, 1)  # recorded behind SB3's VecTransposeImage
    if np.prod(rows.shape[1:]) == np.prod(shape) == 1:
        rows = rows.reshape(-1, *shape)
    if rows.shape[1:] != shape or rows.dtype.kind not in "biuf":
        found = "x".join(map(str, rows.shape[1:])) or "scalar"
        raise EpisodeMismatch(f"{what} {rows.dtype.name} {found}, but the environment's are {outline(space)}")
    with np.errstate(over="ignore", invalid="ignore"):  # what does not survive the cast is refused below
        cast = _require_finite(rows, what).astype(space.dtype)
    is_choice = not isinstance(space, spaces.Box)
    if cast.dtype.kind != "f" and (
        (cast != rows).any() or (is_choice and not all(map(space.contains, np.unique(cast, axis=0))))
    ):
        raise EpisodeMismatch(f"{what} {range_of(rows)} that are not all in {space}")
    return _require_finite(cast, what)


def _require_finite(rows: np.ndarray, what: str) -> np.ndarray:
    if rows.dtype.kind == "f" and not np.isfinite(rows).all():
        raise InvalidEpisode(f"NaN or infinity among its {what}. Replace those values, or take that episode out.")
    return rows
