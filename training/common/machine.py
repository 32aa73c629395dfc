"""Choose the torch device, the number of threads and the allocator's settings."""

import ctypes
import logging
import math
import os
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch as th
from gymnasium import spaces

from ...agents.common import ranks
from ...agents.common.spaces import has_images, members
from .errors import InputError

log = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # mallopt parameters, from glibc's malloc.h
NUMBERS_PER_THREAD = 32_768  # of a minibatch's observations; torch itself splits no operation into smaller parts
MAX_MLP_THREADS = 4


def find_device(name: str) -> th.device:
    """`auto` picks a usable GPU, or else the CPU. Any other device that is unusable raises InputError."""
    if name == "cpu":
        return th.device("cpu")
    gpus = range(th.cuda.device_count() if th.cuda.is_available() else 0)
    faults = {f"cuda:{index}": _why_unusable(index) for index in gpus}
    usable = [gpu for gpu, fault in faults.items() if fault is None]
    if name in usable:
        return th.device(name)
    if name in ("auto", "cuda") and usable:
        if ranks.n_ranks() > 1:  # the ranks on one machine take its GPUs in turn
            return th.device(usable[int(os.environ.get("LOCAL_RANK", 0)) % len(usable)])
        return th.device("cuda" if len(usable) == len(faults) else usable[0])
    fault = faults.get("cuda:0" if name in ("auto", "cuda") else name)
    if name == "auto":
        if fault:
            log.warning(f"Using the CPU. {fault} To use the GPU, install a build of torch that supports it.")
        return th.device("cpu")
    if fault:
        raise InputError(f"{fault} Install a build of torch that supports it, or choose --device auto.")
    lead = "Apple's GPUs (mps) are not supported" if name == "mps" else f"This machine has no device {name!r} to use"
    choices = ["cpu", "cuda", *usable] if usable else ["cpu"]
    raise InputError(f"{lead}. Choose --device auto or {', '.join(choices)}.")


def _why_unusable(index: int) -> str | None:
    """Return why torch cannot use this GPU, or None. torch reports a GPU as available even without kernels for it.

    In a build's list, sm_86 runs on compute capability 8.6 and later 8.x, and compute_86 on everything from 8.6 on.
    AMD builds list other names, and are assumed to work.
    """
    listed = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(th.cuda.get_arch_list()))
    built = [(kind, (int(major), int(minor))) for kind, major, minor in listed]
    own = th.cuda.get_device_capability(index)
    if not built or any(first <= own and (kind == "compute" or first[0] == own[0]) for kind, first in built):
        return None
    supported = ", ".join(f"{major}.{minor}" for major, minor in sorted({first for _, first in built}))
    return (
        f"The GPU {th.cuda.get_device_name(index)} has compute capability {own[0]}.{own[1]}, "
        f"and torch {th.__version__} was built for {supported}."
    )


def set_current_device(device: th.device) -> None:
    """Make this torch's current GPU, because checkpoints save the RNG state of the current GPU."""
    if device.type == "cuda" and device.index is not None:
        th.cuda.set_device(device)


def thread_count(setting: int, observation_space: spaces.Space, batch_size: int = 1) -> int:
    """Resolve `run.threads`, where 0 means automatic.

    CNNs get every core. An MLP runs fastest on one thread, unless its minibatches are large.
    """
    if setting:
        return setting
    cores = min(th.get_num_threads(), len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1024)
    if has_images(observation_space):
        return cores
    n_inputs = sum(math.prod(part.shape or ()) for part in members(observation_space).values())
    return min(cores, max(batch_size * n_inputs // NUMBERS_PER_THREAD, 1), MAX_MLP_THREADS)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = th.get_num_threads()
    th.set_num_threads(count)
    try:
        yield
    finally:
        th.set_num_threads(before)


def keep_freed_memory() -> None:
    """Stop glibc from releasing large freed blocks: the page faults can cost more than a small network's update."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)  # glibc's maximum
        libc.mallopt(M_TRIM_THRESHOLD, 256 << 20)
