"""Collective operations for data-parallel training. In a single process they communicate nothing.

Every rank must make the same calls in the same order.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch as th
import torch.distributed as dist
from stable_baselines3.common.running_mean_std import RunningMeanStd

from .internals import after_backward

_group: Any = None


class RankLost(RuntimeError):
    """Another rank has ended, or cannot be reached."""


@contextmanager
def sharing(group: Any) -> Iterator[None]:
    """Within the block, this module's functions use this `torch.distributed` process group."""
    global _group
    before, _group = _group, group
    try:
        yield
    finally:
        _group = before


def n_ranks() -> int:
    return 1 if _group is None else _group.size()


def rank() -> int:
    return 0 if _group is None else _group.rank()


def _call_collective(collective: Any, *arguments: Any) -> None:
    try:
        collective(*arguments, group=_group)
    except RuntimeError as error:
        raise RankLost(f"Rank {rank()} has lost touch with another rank.") from error


def all_reduce(values: Any) -> np.ndarray:
    """The sums over all ranks, as float64."""
    sums = np.array(values, np.float64, ndmin=1)
    if _group is not None:
        _call_collective(dist.all_reduce, th.from_numpy(sums))
    return sums


def moments(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The mean, variance and length of all ranks' batches, concatenated. The batches must have the same shape."""
    mean, variance = batch.mean(axis=0, dtype=np.float64), batch.var(axis=0, dtype=np.float64)
    rows = np.zeros((n_ranks(), 2, *mean.shape))
    rows[rank()] = mean, variance
    means, variances = all_reduce(rows).swapaxes(0, 1)
    return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0), len(batch) * n_ranks()


def gather_bytes(content: bytes) -> list[bytes]:
    """Every rank's `content`, on every rank. torch's `all_gather_object` would unpickle what it receives."""
    if _group is None:
        return [content]
    sizes = all_reduce(np.eye(n_ranks())[rank()] * len(content)).astype(int).tolist()
    padded = th.frombuffer(bytearray(content.ljust(max(*sizes, 1))), dtype=th.uint8)
    received = [th.empty_like(padded) for _ in sizes]
    _call_collective(dist.all_gather, received, padded)
    return [part[:size].numpy().tobytes() for part, size in zip(received, sizes)]


def broadcast_state(module: th.nn.Module) -> None:
    """Give every rank the weights and buffers of rank 0."""
    for values in module.state_dict().values() if _group is not None else ():
        dense = values.contiguous()
        _call_collective(dist.broadcast, dense, 0)
        values.copy_(dense)


class _SyncedMeanStd(RunningMeanStd):
    def update(self, arr: np.ndarray) -> None:
        self.update_from_moments(*moments(arr))


def pool_moments(running: RunningMeanStd) -> None:
    """Make each later `running.update` use the batches of all ranks."""
    if _group is not None:
        running.__class__ = _SyncedMeanStd


def sync_gradients(module: th.nn.Module) -> None:
    """Broadcast rank 0's weights, and average the gradients over all ranks after every backward pass.

    `DistributedDataParallel` syncs only passes through its own `forward`, which SB3's losses do not call.
    """
    if _group is None:
        return
    broadcast_state(module)
    parameters, reached = [parameter for parameter in module.parameters() if parameter.requires_grad], set[int]()

    def average() -> None:
        gradients: list[Any] = [parameter.grad for parameter in parameters if id(parameter) in reached]
        reached.clear()
        joined = th.cat([gradient.flatten() for gradient in gradients]).div_(n_ranks())
        _call_collective(dist.all_reduce, joined)
        for gradient, part in zip(gradients, joined.split([gradient.numel() for gradient in gradients])):
            gradient.copy_(part.view(gradient.shape))

    def on_gradient(parameter: th.Tensor) -> None:
        if not reached:
            after_backward(average)
        reached.add(id(parameter))

    for parameter in parameters:
        parameter.register_post_accumulate_grad_hook(on_gradient)
