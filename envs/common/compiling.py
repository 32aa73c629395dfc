"""The numba decorator that every simulator uses."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile with numba at the first call, and cache the result on disk if a folder is writable.

    numba invalidates its cache only when the function's own file changes. A compiled function must therefore not call a
    function or read a constant from another file: pass such values as arguments.
    """
    njit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, njit(cache=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, njit()(function))
