"""SIGINT and SIGTERM as a request to stop at the next safe moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

from .errors import Interrupted


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """The signals received so far. A second Ctrl-C does not wait."""
    received: list[int] = []

    def note(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise Interrupted(number, "Stopped at once. The last checkpoint stays.")
        received.append(number)

    with _handled_by(note):
        yield received


@contextmanager
def immediate_signals() -> Iterator[None]:
    """For long work that comes before the first safe moment."""

    def stop(number: int, _: FrameType | None) -> None:
        raise Interrupted(number, "Interrupted before training began. --resume starts it again.")

    with _handled_by(stop):
        yield


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    can_listen = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM) if can_listen}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)
