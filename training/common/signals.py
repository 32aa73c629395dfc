"""Handle SIGINT, SIGTERM and SIGHUP as requests to stop."""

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
    """Return the signals that stop a run. SIGHUP (a closed terminal) is left out on Windows and under nohup."""
    has_hangup = hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if has_hangup else [])]


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list that collects stop signals, for the caller to act on later. A second Ctrl-C raises at once."""
    received: list[int] = []

    def record(number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and number in received:
            raise Interrupted(number, "Stopped at once. The last checkpoint stays.")
        received.append(number)

    with _handled_by(record):
        yield received


@contextmanager
def immediate_signals(message: str = "Interrupted before training began. --resume starts it again.") -> Iterator[None]:
    """Raise Interrupted as soon as a stop signal arrives."""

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
            undo.enter_context(tolerating_closed_output())
        yield


@contextmanager
def tolerating_closed_output() -> Iterator[None]:
    """Discard output once the terminal has closed, so that a failed print cannot end a run before it saves."""
    stdout: Any = sys.stdout and _TolerantStream(sys.stdout)
    stderr: Any = sys.stderr and _TolerantStream(sys.stderr)
    with redirect_stdout(stdout), redirect_stderr(stderr):
        yield


class _TolerantStream:
    """Wraps a text stream, and redirects it to the null device once its terminal or pipe has closed."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._ignoring_closed():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._ignoring_closed():
            self._stream.flush()

    @contextmanager
    def _ignoring_closed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EIO, errno.EPIPE):
                raise
            null = os.open(os.devnull, os.O_WRONLY)
            os.dup2(null, self._stream.fileno())
            os.close(null)
