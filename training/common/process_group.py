"""Joining the other ranks, and exchanging plain data with them."""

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

JOINING = timedelta(minutes=5)
SILENCE = timedelta(minutes=30)  # a rank that ends is noticed at once; this is for one that hangs, or a lost machine
PREPARING = timedelta(days=7)  # rank 0 may download a run, or record demonstrations on a server

_patient_group: Any = None


@contextmanager
def joined() -> Iterator[None]:
    """By gloo, which serves the CPU and GPUs alike."""
    global _patient_group
    if sys.platform == "linux" and os.environ.get("LOCAL_WORLD_SIZE") == os.environ.get("WORLD_SIZE", "unset"):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # gloo lets anyone connect, and no other machine needs to
    try:
        store, rank, n_ranks = next(dist.rendezvous("env://", timeout=JOINING))
        # torchrun keeps its store when it restarts the ranks, and with it the addresses that the dead ones listened on.
        store = dist.PrefixStore(f"manege/attempt-{_agree_on_attempt(store, rank, n_ranks)}", store)
        dist.init_process_group("gloo", timeout=JOINING, store=store, rank=rank, world_size=n_ranks)
    except (ValueError, RuntimeError) as error:
        where = f"{os.environ.get('MASTER_ADDR')}:{os.environ.get('MASTER_PORT')}"
        cause = str(error).strip().splitlines()[0].rstrip(".")
        raise InputError(f"The ranks could not meet at {where} ({cause}). Start each with torchrun.") from None
    try:
        with _threads_that_wait_their_turn():
            _patient_group, group = dist.new_group(timeout=PREPARING), dist.new_group(timeout=SILENCE)
        with ranks.sharing(group):
            yield
    except ranks.RankLost as error:
        raise RunError(f"{error} Its own output says why. A run that had begun goes on with --resume.") from None
    finally:
        _patient_group = None
        dist.destroy_process_group()


def _agree_on_attempt(store: dist.Store, rank: int, n_ranks: int) -> int:
    """A number that these ranks share, and that none before them had.

    torchrun's own count of restarts can differ between nodes. So each rank draws a new ticket, and rank 0 answers all
    tickets, those of dead ranks too, until every living one has confirmed.
    """
    if rank:
        attempt = int(store.get(f"manege/answer-{store.add('manege/tickets', 1)}"))
        store.add(f"manege/confirmed-{attempt}", 1)
        return attempt
    attempt, answered = store.add("manege/attempts", 1), 0
    deadline = time.monotonic() + JOINING.total_seconds()
    while (missing := n_ranks - 1 - store.add(f"manege/confirmed-{attempt}", 0)) > 0:
        if time.monotonic() > deadline:
            raise RuntimeError(f"{missing} of {n_ranks} did not come")
        while answered < store.add("manege/tickets", 0):
            answered += 1
            store.set(f"manege/answer-{answered}", str(attempt))
        time.sleep(0.01)
    return attempt


@contextmanager
def _threads_that_wait_their_turn() -> Iterator[None]:
    """On Linux, a thread that starts within this does not displace a running one when it wakes.

    gloo's listening thread would displace the one that sends, and then spin on its lock for a whole time slice. With
    no core to spare, that makes an exchange take four times as long.
    """
    with ExitStack() as undo:
        with suppress(AttributeError, OSError):  # another system, or a sandbox that forbids it
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                undo.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def gather(tree: Any) -> list[Any]:
    """Each rank's arrays, numbers, text, lists and dicts, to all."""
    return (
        [tree] if ranks.n_ranks() == 1 else [tree_from_bytes(part) for part in ranks.gather_bytes(tree_to_bytes(tree))]
    )


def broadcast(tree: Any = None) -> Any:
    """What rank 0 gives, however long it takes to get here."""
    with ranks.sharing(_patient_group):
        return gather(tree if ranks.rank() == 0 else None)[0]
