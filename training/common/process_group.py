"""Set up torch.distributed's process group, and exchange state between ranks without pickle."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from ...agents.common import ranks
from .errors import InputError, RunError
from .tree import tree_from_bytes, tree_to_bytes

JOIN_TIMEOUT = timedelta(minutes=5)
COLLECTIVE_TIMEOUT = timedelta(minutes=30)  # for a rank that hangs or a lost machine; an exit is noticed at once
BROADCAST_TIMEOUT = timedelta(days=7)  # rank 0 may first download a run, or record demonstrations

_broadcast_group: Any = None


@contextmanager
def join_process_group() -> Iterator[None]:
    """Join the process group. The backend is gloo, which works with both CPU and GPU tensors."""
    global _broadcast_group
    if sys.platform == "linux" and os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE", "unset"):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # gloo has no authentication, and all ranks are local
    try:
        store, rank, n_ranks = next(dist.rendezvous("env://", timeout=JOIN_TIMEOUT))
        # torchrun's store survives a restart and still holds the dead ranks' addresses, so each attempt has a prefix.
        store = dist.PrefixStore(f"manege/attempt-{_agree_on_attempt(store, rank, n_ranks)}", store)
        dist.init_process_group("gloo", timeout=JOIN_TIMEOUT, store=store, rank=rank, world_size=n_ranks)
    except (ValueError, RuntimeError) as error:
        where = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"The ranks could not meet at {where} ({cause}). Start each with torchrun.") from None
    try:
        with _batch_scheduling():
            _broadcast_group = dist.new_group(timeout=BROADCAST_TIMEOUT)
            group = dist.new_group(timeout=COLLECTIVE_TIMEOUT)
        with ranks.sharing(group):
            yield
    except ranks.RankLost as error:
        raise RunError(f"{error} Its own output says why. A run that had begun goes on with --resume.") from None
    finally:
        _broadcast_group = None
        dist.destroy_process_group()


def _agree_on_attempt(store: dist.Store, rank: int, n_ranks: int) -> int:
    """Return an attempt number that all current ranks share, and that no earlier attempt had.

    torchrun's restart count can differ between nodes. So each rank draws a new ticket, and rank 0 answers all
    tickets, those of dead ranks too, until every live rank has confirmed.
    """
    if rank:
        attempt = int(store.get(f"manege/answer-{store.add('manege/tickets', 1)}"))
        store.add(f"manege/confirmed-{attempt}", 1)
        return attempt
    attempt, answered = store.add("manege/attempts", 1), 0
    deadline = time.monotonic() + JOIN_TIMEOUT.total_seconds()
    while (missing := n_ranks - 1 - store.add(f"manege/confirmed-{attempt}", 0)) > 0:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{missing} of {n_ranks} did not come")
        while answered < store.add("manege/tickets", 0):
            answered += 1
            store.set(f"manege/answer-{answered}", str(attempt))
        time.sleep(0.01)
    return attempt


@contextmanager
def _batch_scheduling() -> Iterator[None]:
    """Threads that start in this context get Linux's SCHED_BATCH, so they do not preempt others when they wake.

    Otherwise gloo's listening thread preempts the sending thread, then spins on its lock for a whole time slice. With
    no spare core, that makes each collective four times slower.
    """
    with ExitStack() as undo:
        with suppress(AttributeError, OSError):  # another system, or a sandbox that forbids it
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def gather(tree: Any) -> list[Any]:
    """All-gather: return every rank's tree of arrays, numbers, strings, lists and dicts."""
    if ranks.n_ranks() == 1:
        return [tree]
    return [tree_from_bytes(part) for part in ranks.gather_bytes(tree_to_bytes(tree))]


def broadcast(tree: Any = None) -> Any:
    """Return rank 0's tree on every rank, waiting for up to BROADCAST_TIMEOUT."""
    with ranks.sharing(_broadcast_group):
        return gather(tree if ranks.rank() == 0 else None)[0]
