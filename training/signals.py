"""SIGINT and SIGTERM as a request to stop at the next safe moment."""

import signal
import threading
from collections.abc import Iterator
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

    can_listen = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, note) for number in (signal.SIGINT, signal.SIGTERM) if can_listen}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
