"""Keeping the processes of a data-parallel run in step. In a process that is alone, all of this does nothing.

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
    """Within this, the ranks of a `torch.distributed` process group learn as one."""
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


def _together(collective: Any, *arguments: Any) -> None:
    try:
        collective(*arguments, group=_group)
    except RuntimeError as error:
        raise RankLost(f"Rank {rank()} has lost touch with another rank.") from error


def all_reduce(values: Any) -> np.ndarray:
    """The sums over all ranks, as float64."""
    sums = np.array(values, np.float64, ndmin=1)
    if _group is not None:
        _together(dist.all_reduce, th.from_numpy(sums))
    return sums


def moments(batch: np.ndarray) -> tuple[np.ndarray, np.ndarray, int]:
    """The mean, variance and length of all ranks' batches, joined along the first axis. They have one shape."""
    mean, variance = batch.mean(axis=0, dtype=np.float64), batch.var(axis=0, dtype=np.float64)
    rows = np.zeros((n_ranks(), 2, *mean.shape))
    rows[rank()] = mean, variance
    means, variances = all_reduce(rows).swapaxes(0, 1)
    return means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0), len(batch) * n_ranks()


def gather_bytes(content: bytes) -> list[bytes]:
    """Each rank's, to all. torch's own way to send objects would unpickle what arrives."""
    if _group is None:
        return [content]
    sizes = all_reduce(np.eye(n_ranks())[rank()] * len(content)).astype(int).tolist()
    padded = th.frombuffer(bytearray(content.ljust(max(*sizes, 1))), dtype=th.uint8)
    received = [th.empty_like(padded) for _ in sizes]
    _together(dist.all_gather, received, padded)
    return [part[:size].numpy().tobytes() for part, size in zip(received, sizes)]


def broadcast_state(module: th.nn.Module) -> None:
    """Give every rank the weights and buffers of rank 0."""
    for values in module.state_dict().values() if _group is not None else ():
        dense = values.contiguous()
        _together(dist.broadcast, dense, 0)
        values.copy_(dense)


class _PooledMoments(RunningMeanStd):
    def update(self, arr: np.ndarray) -> None:
        self.update_from_moments(*moments(arr))


def pool_moments(running: RunningMeanStd) -> None:
    """From now on, an update takes in all ranks' batches."""
    if _group is not None:
        running.__class__ = _PooledMoments


def sync_gradients(module: th.nn.Module) -> None:
    """Start from rank 0's weights, and end every backward pass with the mean of all ranks' gradients.

    `DistributedDataParallel` does that only for passes that went through its `forward`, and SB3's do not.
    """
    if _group is None:
        return
    broadcast_state(module)
    parameters, reached = [parameter for parameter in module.parameters() if parameter.requires_grad], set[int]()

    def average() -> None:
        gradients: list[Any] = [parameter.grad for parameter in parameters if id(parameter) in reached]
        reached.clear()
        joined = th.cat([gradient.flatten() for gradient in gradients]).div_(n_ranks())
        _together(dist.all_reduce, joined)
        for gradient, part in zip(gradients, joined.split([gradient.numel() for gradient in gradients])):
            gradient.copy_(part.view(gradient.shape))

    def note(parameter: th.Tensor) -> None:
        if not reached:
            after_backward(average)
        reached.add(id(parameter))

    for parameter in parameters:
        parameter.register_post_accumulate_grad_hook(note)
