"""Minibatches read from SB3's rollout buffer in place. The buffer's own `get` first copies every array."""

import itertools
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.buffers import RolloutBuffer

from .packing import PackedImages
from .spaces import as_parts, from_parts

DEVICE_SHARE = 0.2  # of a GPU's free memory, for each of the rollout and the demonstrations
COPY_ROWS = 256

Pairs = tuple[Any, th.Tensor]  # observations and actions


def flat(array: np.ndarray) -> th.Tensor:
    """A view of (n_steps, n_envs, ...) as (n_steps * n_envs, ...)."""
    return th.from_numpy(array.reshape(-1, *array.shape[2:]))


def rollout_pairs(
    buffer: RolloutBuffer, rows: th.Tensor, device: th.device, keys: Collection[str] | None = None
) -> Pairs:
    """The observations and actions at these rows of the flattened rollout; with `keys`, only those parts."""
    arrays = as_parts(buffer.observations)
    parts = {key: _take(arrays[key], rows).to(device) for key in keys or arrays}
    return from_parts(parts), flat(buffer.actions).index_select(0, rows).to(device)


class RolloutReader:
    """Reads minibatches of a finished rollout. If the rollout fits on the GPU, it is copied there once."""

    def __init__(self, buffer: RolloutBuffer, device: th.device) -> None:
        self.buffer, self.device = buffer, device
        self._copy = DeviceCopy.if_it_fits(self._from_buffer, buffer.rewards.size, device)

    def _from_buffer(self, rows: th.Tensor) -> Pairs:
        return rollout_pairs(self.buffer, rows, self.device)

    def pairs(self, rows: th.Tensor) -> Pairs:
        return self._from_buffer(rows) if self._copy is None else self._copy.pairs(rows)


def free_bytes(device: th.device) -> int:
    """The free memory of a GPU; 0 for the CPU, which needs no copy of the data."""
    if device.type != "cuda":
        return 0
    return th.cuda.mem_get_info(device)[0] + th.cuda.memory_reserved(device) - th.cuda.memory_allocated(device)


class DeviceCopy(NamedTuple):
    """Observations and actions in a GPU's memory."""

    parts: dict[str, th.Tensor]
    actions: th.Tensor

    @classmethod
    def if_it_fits(cls, read: Callable[[th.Tensor], Pairs], n_rows: int, device: th.device) -> "DeviceCopy | None":
        def tensors(rows: th.Tensor) -> tuple[list[str], list[th.Tensor]]:
            observations, actions = read(rows)
            return list(as_parts(observations)), [*as_parts(observations).values(), actions]

        if not (free := DEVICE_SHARE * free_bytes(device)):
            return None
        keys, examples = tensors(th.arange(1))
        if n_rows * sum(example.nbytes for example in examples) > free:
            return None
        copies = [example.new_empty(n_rows, *example.shape[1:]) for example in examples]
        for rows in th.arange(n_rows).split(COPY_ROWS):
            for whole, part in zip(copies, tensors(rows)[1]):
                whole[rows[0] : rows[-1] + 1] = part
        return cls(dict(zip(keys, copies)), copies[-1])

    def pairs(self, rows: th.Tensor) -> Pairs:
        rows = rows.to(self.actions.device)
        return from_parts({key: part[rows] for key, part in self.parts.items()}), self.actions[rows]


def _take(array: np.ndarray | PackedImages, rows: th.Tensor) -> th.Tensor:
    if isinstance(array, PackedImages):
        return th.from_numpy(array.take(rows.tolist()))
    return flat(array).index_select(0, rows)


def shuffled_rows(n_rows: int, batch_size: int) -> Iterator[th.Tensor]:
    """The row indices of each minibatch of one epoch."""
    yield from th.from_numpy(np.random.permutation(n_rows)).split(batch_size)


def random_batches(n_rows: int, batch_size: int, n_batches: int) -> Iterator[th.Tensor]:
    """The row indices of `n_batches` minibatches, over as many epochs as that takes."""
    return itertools.islice((rows for _ in itertools.count() for rows in shuffled_rows(n_rows, batch_size)), n_batches)


def policy_actions(actions: th.Tensor, space: spaces.Space) -> th.Tensor:
    """A buffer's actions, in the shape and dtype that `evaluate_actions` takes."""
    return actions.long().flatten() if isinstance(space, spaces.Discrete) else actions.float()
