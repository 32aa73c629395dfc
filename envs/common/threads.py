"""Sharing a batch's environments among threads. The threads sleep while there is no work, and a fork starts afresh."""

import math
import multiprocessing
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from queue import SimpleQueue

import numpy as np

PART_COST_S = 80e-6  # what each further part costs: waking its thread, and the Python that holds the GIL
# Waking the caller costs time too, so its part grows until it waits for the others in only one call of five.
EXTRA_RISE, EXTRA_FALL, MOST_EXTRA = 0.008, 0.002, 0.2

_limit = 0


@contextmanager
def thread_limit(count: int) -> Iterator[None]:
    """Within this block, an automatic number of threads is at most `count`. 0 sets no limit."""
    global _limit
    before, _limit = _limit, count
    try:
        yield
    finally:
        _limit = before


def spare_cores() -> int:
    """Return how many cores this process may fill. A worker or a rank shares the machine with others, and gets one."""
    if multiprocessing.parent_process() is not None or os.environ.get("LOCAL_WORLD_SIZE", "1") != "1":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Splitter:
    """Runs one kind of work on parts of a batch, each part in a thread. The caller's thread is one of them.

    :param threads: 0 uses as many of the `spare_cores` as the time that the work has been taking is worth.
    """

    def __init__(self, threads: int) -> None:
        self._threads, self._cores = threads, spare_cores()
        self._env_s = 0.0  # an estimate of the time that the work takes for one environment
        self._extra = 0.0  # by how much the caller's part exceeds an equal share

    def run(self, work: Callable[[np.ndarray], None], envs: np.ndarray) -> None:
        """Call `work` on slices of these indices. It must write only their rows, mostly in compiled code."""
        n_envs = len(envs)
        n_parts = min(self._threads or min(_limit or self._cores, self._cores, self._worth(n_envs)), n_envs)
        if n_parts < 2:
            self._run_own(work, envs)
            return
        n_own = min(int(n_envs * (1 + self._extra) / n_parts), n_envs - n_parts + 1)
        cuts = [n_own + k * (n_envs - n_own) // (n_parts - 1) for k in range(n_parts)]
        others = [_Part(work, envs[start:end]) for start, end in pairwise(cuts)]
        _pool.offer(others)
        try:
            self._run_own(work, envs[:n_own])
            must_wait = not all(part.is_done for part in others)
            self._extra = min(max(self._extra + (EXTRA_RISE if must_wait else -EXTRA_FALL), 0.0), MOST_EXTRA)
        finally:
            for part in others:
                part.run()
        for part in others:
            if part.error is not None:
                raise part.error

    def _run_own(self, work: Callable[[np.ndarray], None], envs: np.ndarray) -> None:
        began = time.perf_counter()
        work(envs)
        # The estimate rises slowly, so that a compilation or an interruption does not count.
        self._env_s = min((time.perf_counter() - began) / max(len(envs), 1), 1.2 * self._env_s + 1e-6)

    def _worth(self, n_envs: int) -> int:
        """Return the n for which `work / n + n * PART_COST_S` is least, rounded down."""
        return max(int(math.sqrt(self._env_s * n_envs / PART_COST_S)), 1)


class _Part:
    """Work that is done once, by the first thread to get to it. So a thread that wakes late delays nothing."""

    def __init__(self, work: Callable[[np.ndarray], None], envs: np.ndarray) -> None:
        self._work: Callable[[np.ndarray], None] | None = work
        self._envs, self._lock = envs, threading.Lock()
        self.is_done = False
        self.error: Exception | None = None

    def run(self) -> None:
        """Return when the work is done."""
        with self._lock:
            work, self._work = self._work, None
            try:
                if work is not None:
                    work(self._envs)
            except Exception as error:
                self.error = error
            self.is_done = True


class _Pool:
    def __init__(self) -> None:
        self.forget_threads()

    def forget_threads(self) -> None:
        self._parts: SimpleQueue[_Part] = SimpleQueue()
        self._n_threads = 0

    def offer(self, parts: list[_Part]) -> None:
        while self._n_threads < len(parts):
            self._n_threads += 1
            threading.Thread(target=self._serve, name="manege-simulator", daemon=True).start()
        for part in parts:
            self._parts.put(part)

    def _serve(self) -> None:
        while True:
            self._parts.get().run()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.forget_threads)
