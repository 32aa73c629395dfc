"""Minibatches of a rollout, taken from SB3's buffer in place. Its own `get` first copies every array."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.buffers import RolloutBuffer

from .packing import PackedImages
from .spaces import as_parts, from_parts


def flat(array: np.ndarray) -> th.Tensor:
    """A view of (n_steps, n_envs, ...) as (n_steps * n_envs, ...)."""
    return th.from_numpy(array.reshape(-1, *array.shape[2:]))


def rollout_pairs(
    buffer: RolloutBuffer, rows: th.Tensor, device: th.device, keys: Collection[str] | None = None
) -> tuple[Any, th.Tensor]:
    """The observations and actions at these rows of the flattened rollout; with `keys`, only those parts."""
    arrays = as_parts(buffer.observations)
    parts = {key: _take(arrays[key], rows).to(device) for key in keys or arrays}
    return from_parts(parts), flat(buffer.actions)[rows].to(device)


def _take(array: np.ndarray | PackedImages, rows: th.Tensor) -> th.Tensor:
    if isinstance(array, PackedImages):
        return th.from_numpy(array.take(rows.tolist()))
    return flat(array).index_select(0, rows)


def shuffled_rows(n_rows: int, batch_size: int) -> Iterator[th.Tensor]:
    """One epoch."""
    yield from th.from_numpy(np.random.permutation(n_rows)).split(batch_size)
