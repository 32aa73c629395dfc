"""A disk cache of arrays that are deterministic but slow to compute, such as generated towns.

An entry is a SHA-256 digest followed by an `.npz` file, so a damaged or half-written entry is just a miss. File system
errors are ignored too: the caller then computes the arrays again.
"""

import hashlib
import io
import json
import os
import platform
import sys
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from .. import IMPORTED_AT

MAX_MB = 256  # in total; the least recently used entries are deleted first
MAX_ENTRY_MB = 64
SOURCE_FILES = ("[!.]*.py", "[!.]*.json")  # code, and the constants that it reads

Arrays = dict[str, np.ndarray]


def cache_folder() -> Path:
    """:raises RuntimeError: if the user has no home folder."""
    return platformdirs.user_cache_path("manege", appauthor=False)


class Cache:
    """Entries are valid only for the current source in `folders` and versions of NumPy, numba and `packages`.

    A key is any JSON value. If that source is edited while this process runs, the cache is bypassed: otherwise the old
    code's results would be stored under the new code's hash, or the reverse.
    """

    def __init__(self, *folders: Path, packages: tuple[str, ...] = ()) -> None:
        # Floating-point results may depend on the platform, and several machines may share a home folder.
        machine = sys.version, platform.machine(), platform.libc_ver(), np.show_config("dicts").get("SIMD Extensions")
        versions = [found.version for name in ("numpy", "numba", *packages) for found in distributions(name=name)]
        fingerprint = hashlib.sha256(repr([machine, versions]).encode())
        paths = (path for folder in folders for pattern in SOURCE_FILES for path in sorted(folder.rglob(pattern)))
        self._sources = [path for path in paths if path.is_file()]
        for path in self._sources:
            fingerprint.update(hashlib.sha256(path.read_bytes()).digest())
        self._fingerprint = fingerprint.hexdigest()

    def load(self, key: Any) -> Arrays | None:
        if self._is_edited():
            return None
        with suppress(OSError, RuntimeError):  # RuntimeError: no home folder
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
            path.write_bytes(hashlib.sha256(npz.getbuffer()).digest() + npz.getbuffer())
            _trim(path.parent)

    def _is_edited(self) -> bool:
        with suppress(OSError):
            return any(path.stat().st_mtime > IMPORTED_AT for path in self._sources)
        return True

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(json.dumps([self._fingerprint, key]).encode()).hexdigest()
        return cache_folder() / "made" / name


def _trim(folder: Path) -> None:
    total = 0
    for path in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        total += path.stat().st_size
        if total > MAX_MB << 20:
            path.unlink()
