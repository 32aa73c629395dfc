"""How a command ends when it does not end well."""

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
    """A run failed for a cause that the message explains in full."""


class Interrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def nearest(name: str, known: Iterable[str], prefix: str = "") -> str:
    """A sentence that suggests the closest known name, with a space after it; or nothing."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.55)
    return f"Did you mean {prefix}{by_lower[matches[0]]}? " if matches else ""


def write_failure(error: OSError, what: object = None) -> str:
    """Why `what`, or else the error's own file, cannot be written; and the cure, if the cause tells it."""
    cures = {
        errno.ENOSPC: " Make room on the disk.",
        errno.EDQUOT: " Make room within your quota on the disk.",
        errno.EFBIG: " Raise the limit on a file's size (ulimit -f), or make room on a disk that allows larger files.",
    }
    subject = what or error.filename or "A file"
    return f"{subject} cannot be written ({error.strerror or error}).{cures.get(error.errno or 0, '')}"


def user_path(name: str | os.PathLike) -> Path:
    """A path as the user typed it, which the shell may not have expanded."""
    path = Path(os.path.expanduser(name))
    try:
        path.exists()
    except OSError as error:
        raise InputError(f"The path {str(name)[:200]} cannot be used ({error.strerror}). Check it.") from None
    return path


@contextmanager
def as_input_error(*kinds: type[Exception], lead: str = "") -> Iterator[None]:
    """Around code that knows nothing of this package and judges the user's input by raising these errors."""
    try:
        yield
    except InputError:
        raise
    except kinds as error:
        raise InputError(f"{lead}{error}") from error
