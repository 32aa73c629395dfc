"""Arrays shared by processes through a memory-mapped file, which is unlinked once all have mapped it."""

import errno
import math
import mmap
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

# The first folder with room is used: Docker's /dev/shm has only 64 MB. None is the temporary folder.
FOLDERS: tuple[str | None, ...] = ("/dev/shm", None)
ALIGNMENT = 64

Layout = dict[Any, tuple[tuple[int, ...], np.dtype]]  # key: shape and type


def _size(shape: tuple[int, ...], dtype: np.dtype) -> int:
    return math.ceil(max(math.prod(shape) * dtype.itemsize, 1) / ALIGNMENT) * ALIGNMENT


@contextmanager
def shared_file(layout: Layout) -> Iterator[str]:
    """Create a file with room for the arrays and yield its path. It is unlinked when the block ends."""
    size, problem = sum(_size(*entry) for entry in layout.values()), None
    for folder in FOLDERS:
        with ExitStack() as cleanup:
            try:
                descriptor, path = tempfile.mkstemp(prefix="manege-", dir=folder)
                cleanup.callback(unlink, path)
                with os.fdopen(descriptor, "wb") as file:
                    # Write every byte: touching a mapped page of a sparse file on a full disk kills the process.
                    for done in range(0, size, 1 << 20):
                        file.write(bytes(min(size - done, 1 << 20)))
            except OSError as error:
                problem = error
                continue
            yield path
            return
    raise OSError(errno.ENOSPC, f"no room for {size:,} bytes of shared observations in /dev/shm or TMPDIR: {problem}")


def offsets(layout: Layout) -> dict[Any, int]:
    """Return where each array starts in the file, in bytes."""
    return dict(zip(layout, accumulate((_size(*entry) for entry in layout.values()), initial=0)))


def map_memory(path: str) -> mmap.mmap:
    with Path(path).open("r+b") as file:
        return mmap.mmap(file.fileno(), 0)


def map_arrays(path: str, layout: Layout) -> dict[Any, np.ndarray]:
    memory = map_memory(path)
    return {key: np.ndarray(*layout[key], memory, offset) for key, offset in offsets(layout).items()}


def unlink(path: str) -> None:
    with suppress(OSError):
        Path(path).unlink()
