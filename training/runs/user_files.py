"""Writing the files that a user names: results, plots, videos and exports.

A link or a pipe is written through, and a run's own files are never replaced. A run writes those with `runs/files.py`.
"""

import os
import shutil
import uuid
from contextlib import suppress
from pathlib import Path

from ..common.errors import InputError, RunError, write_failure
from .contents import enclosing_runs, is_own

STDOUT, STDERR = 1, 2


def check_output(path: Path, label: str = "The file") -> None:
    """Refuse a path that cannot be written, before the work that would fill it. `label` is such as "--json"."""
    if os.path.isdir(path):
        raise InputError(f"{label} {path} cannot be written: it is a folder. Name a file.")
    check_place(path, label)


def check_place(path: Path, label: str) -> None:
    """As `check_output`, for a path that may be a folder."""
    target = Path(os.path.realpath(path))
    for step in (path.absolute(), *path.absolute().parents):
        for run in enclosing_runs(Path(os.path.realpath(step.parent))) if os.path.islink(step) else ():
            if not Path(os.path.realpath(step)).is_relative_to(run):  # the run may be someone else's
                raise InputError(f"{label} {path} follows a link out of the run folder {run}. Choose another name.")
    for run in enclosing_runs(target.parent):
        if is_own(run, target):
            raise InputError(f"{label} {path} would change the run's own files in {run}. Choose another name.")
    if is_stream(path):
        return
    if os.path.islink(target):
        raise InputError(f"{label} {path} cannot be written: its links form a loop. Choose another name.")
    home = next(parent for parent in target.parents if os.path.lexists(parent))
    if not os.path.isdir(home) or not os.access(home, os.W_OK):
        raise InputError(f"{label} {path} cannot be written. Name a place in a folder that you may write to.")
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise InputError(f"{label} {path} cannot be written: it is read-only. Choose another name.")


def write_output(path: Path, content: str | bytes) -> None:
    """A file is replaced whole or not at all. Missing folders are made."""
    check_output(path)
    content = content.encode() if isinstance(content, str) else content
    try:
        if is_stream(path):
            _append(path, content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise RunError(write_failure(error, path)) from error


def is_stream(path: Path) -> bool:
    """A pipe, a terminal, or the file that this process prints to: what can be written to, but not replaced."""
    is_special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
    return is_special or is_open_as(path, STDOUT) or is_open_as(path, STDERR)


def is_open_as(path: Path, descriptor: int) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(descriptor))
    return False


def _append(path: Path, content: bytes) -> None:
    # Opened anew, a redirected /dev/stdout would have its own position, and what is printed next would overwrite this.
    descriptor = next((each for each in (STDOUT, STDERR) if is_open_as(path, each)), None)
    with path.open("ab") if descriptor is None else os.fdopen(os.dup(descriptor), "wb") as stream:
        stream.write(content)


def _replace(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{uuid.uuid4().hex}.partial")  # several commands may write into one folder
    try:
        with draft.open("xb") as file:
            if target.exists():
                with suppress(OSError):  # some file systems have no permissions
                    shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
