"""The package's exceptions, and helpers for their messages."""

import difflib
import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

DISK_FULL = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class InputError(ValueError):
    """The user's input is at fault, and nothing was written. The message names the cause and the cure."""


class RunError(RuntimeError):
    """A run failed. The message explains why, so commands print no traceback."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def did_you_mean(name: str, known: Iterable[str], prefix: str = "") -> str:
    """Return "Did you mean X? " for the closest known name, or an empty string."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.55)
    return f"Did you mean {prefix}{by_lower[matches[0]]}? " if matches else ""


def write_failure(error: OSError, what: object = None) -> str:
    """Return the message for a failed write of `what` (by default, the error's file), with a cure if one is known."""
    cures = {
        errno.ENOSPC: " Make room on the disk.",
        errno.EDQUOT: " Make room within your quota on the disk.",
        errno.EFBIG: " Raise the limit on a file's size (ulimit -f), or make room on a disk that allows larger files.",
    }
    subject = what or error.filename or "A file"
    return f"{subject} cannot be written ({error.strerror or error}).{cures.get(error.errno or 0, '')}"


def user_path(name: str | os.PathLike) -> Path:
    """Expand `~` in a path that the user typed. Raise InputError if the system rejects the path."""
    path = Path(os.path.expanduser(name))
    try:
        path.exists()
    except OSError as error:
        raise InputError(f"The path {str(name)[:200]} cannot be used ({error.strerror}). Check it.") from None
    return path


@contextmanager
def as_input_error(*kinds: type[Exception], lead: str = "") -> Iterator[None]:
    """Re-raise these exception types as InputError, with `lead` before the message."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(f"{lead}{error}") from error
