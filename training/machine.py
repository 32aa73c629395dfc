"""Fitting a run to the machine: its device, its threads and its allocator."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch as th
from gymnasium import spaces

from ..agents import ranks
from ..agents.spaces import has_images
from .errors import InputError

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # glibc's names


def find_device(name: str) -> th.device:
    """SB3 would quietly take the CPU in place of a missing GPU."""
    if name == "auto":
        name = "cuda" if th.cuda.is_available() else "cpu"
    if name == "cuda" and th.cuda.is_available() and ranks.n_ranks() > 1:  # a machine's ranks share out its GPUs
        name = f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % th.cuda.device_count()}"
    present = ["cpu", *(["mps"] if th.backends.mps.is_available() else [])]
    if th.cuda.is_available():
        present += ["cuda", *(f"cuda:{index}" for index in range(th.cuda.device_count()))]
    if name not in present:
        raise InputError(
            f"This machine has no device {name!r} that torch can use. Choose --device auto or {', '.join(present)}."
        )
    return th.device(name)


def train_on(device: th.device) -> None:
    """The generator that a checkpoint keeps is that of torch's current GPU."""
    if device.type == "cuda" and device.index is not None:
        th.cuda.set_device(device)


def thread_count(setting: int, observation_space: spaces.Space) -> int:
    """Small perceptrons run slower on several threads than on one."""
    if setting or not has_images(observation_space):
        return setting or 1
    return min(th.get_num_threads(), len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1024)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = th.get_num_threads()
    th.set_num_threads(count)
    try:
        yield
    finally:
        th.set_num_threads(before)


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system, and faulting them in again can cost more than a small network."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)
