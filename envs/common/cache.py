"""What is slow to make and always comes out the same, kept in the user's cache folder.

An entry is a file of a SHA-256 and an `.npz`. Nothing here fails: what cannot be kept, or is damaged, is made again.
"""

import hashlib
import io
import json
import os
import platform
import sys
import uuid
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np

from .. import IMPORTED_AT

MAX_MB = 256  # of all entries; those unused for longest go first
MAX_ENTRY_MB = 64

Arrays = dict[str, np.ndarray]


def cache_folder() -> Path:
    """A relative `XDG_CACHE_HOME` does not count, as its specification says.

    :raises RuntimeError: if the user has no home folder.
    """
    given = Path(os.path.expanduser(os.environ.get("XDG_CACHE_HOME", "")))
    return (given if given.is_absolute() else Path.home() / ".cache") / "manege"


class Cache:
    """For what the code in these folders makes with NumPy, numba and these other packages.

    A key is anything that JSON can hold. Once that code is edited, as beside an open notebook, this process goes
    without the cache: it would keep what the old code made under the name of the new, or the other way round.
    """

    def __init__(self, *folders: Path, packages: tuple[str, ...] = ()) -> None:
        # The last bit of a sine may depend on these, and several machines may share a home folder.
        machine = sys.version, platform.machine(), platform.libc_ver(), np.show_config("dicts").get("SIMD Extensions")
        versions = [found.version for name in ("numpy", "numba", *packages) for found in distributions(name=name)]
        makers = hashlib.sha256(repr([machine, versions]).encode())
        self._sources = [path for folder in folders for path in sorted(folder.rglob("[!.]*.py")) if path.is_file()]
        for path in self._sources:
            makers.update(hashlib.sha256(path.read_bytes()).digest())
        self._makers = makers.hexdigest()

    def load(self, key: Any) -> Arrays | None:
        if self._is_edited():
            return None
        with suppress(OSError, RuntimeError):  # the second if there is no home folder
            path = self._path(key)
            content = path.read_bytes()
            if content[:32] == hashlib.sha256(npz := content[32:]).digest():
                with suppress(OSError):
                    os.utime(path)
                return dict(np.load(io.BytesIO(npz), allow_pickle=False))
        return None

    def save(self, key: Any, arrays: Arrays) -> None:
        if sum(array.nbytes for array in arrays.values()) > MAX_ENTRY_MB << 20 or self._is_edited():
            return
        np.savez(npz := io.BytesIO(), **arrays)  # type: ignore[arg-type]
        with suppress(OSError, RuntimeError):
            path = self._path(key)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f"{uuid.uuid4().hex}.partial")
            try:
                draft.write_bytes(hashlib.sha256(npz.getbuffer()).digest() + npz.getbuffer())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
            _trim(path.parent)

    def _is_edited(self) -> bool:
        with suppress(OSError):
            return any(path.stat().st_mtime > IMPORTED_AT for path in self._sources)
        return True

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(json.dumps([self._makers, key]).encode()).hexdigest()
        return cache_folder() / "made" / name


def _trim(folder: Path) -> None:
    total = 0
    for path in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > MAX_MB << 20:
            path.unlink()
