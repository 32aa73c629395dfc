"""SIGINT, SIGTERM and SIGHUP as a request to stop at the next safe moment."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from types import FrameType
from typing import Any, TextIO

from .errors import Interrupted


def stop_signals() -> list[signal.Signals]:
    """SIGHUP comes when the terminal closes. Windows has none, and under nohup it stays ignored."""
    heeds_hangup = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if heeds_hangup else [])]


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
def immediate_signals(message: str = "Interrupted before training began. --resume starts it again.") -> Iterator[None]:
    """For work that has no safe moment to wait for."""

    def stop(number: int, _: FrameType | None) -> None:
        raise Interrupted(number, message)

    with _handled_by(stop):
        yield


@contextmanager
def _handled_by(handler: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in stop_signals():
                undo.callback(signal.signal, number, signal.signal(number, handler))
            undo.enter_context(outliving_the_terminal())
        yield


@contextmanager
def outliving_the_terminal() -> Iterator[None]:
    """Once the terminal has closed, printing fails. That must not end a run before it has saved its checkpoint."""
    stdout: Any = sys.stdout and _DroppedOnceUnread(sys.stdout)
    stderr: Any = sys.stderr and _DroppedOnceUnread(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


class _DroppedOnceUnread:
    """A text stream that goes to the null device from the moment that its terminal or its pipe's reader is gone."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._dropping():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._dropping():
            self._stream.flush()

    @contextmanager
    def _dropping(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, self._stream.fileno())
            os.close(null)
