"""The one way in which simulators are compiled."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile at the first call and cache on disk where that is possible.

    numba renews a cache only when the function's own file changes. So a compiled function calls no
    function, and reads no constant, from another file: such values arrive as arguments.
    """
    njit = partial(numba.njit, nogil=True, error_model="numpy")
    try:
        return cast(Function, njit(cache=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, njit()(function))
