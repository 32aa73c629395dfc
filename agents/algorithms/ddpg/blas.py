"""Keeping the kernels' matrix products on one thread. numba takes them from SciPy's BLAS, and not torch's."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from scipy.linalg import cython_blas


@cache
def thread_controls() -> tuple[Any, Any] | None:
    """OpenBLAS's getter and setter of its thread count, or None if SciPy has another BLAS or hides these."""
    for prefix in ("scipy_openblas", "openblas"):
        with suppress(OSError, AttributeError):
            library = ctypes.CDLL(cython_blas.__file__)  # a look-up also searches the libraries that it links
            return library[f"{prefix}_get_num_threads"], library[f"{prefix}_set_num_threads"]
    return None


@contextmanager
def one_thread() -> Iterator[None]:
    """A second thread does not speed up products this small, and spins on a core that another run could use."""
    get_threads, set_threads = thread_controls() or (lambda: 1, lambda count: None)
    before = get_threads()
    set_threads(1)
    try:
        yield
    finally:
        set_threads(before)
