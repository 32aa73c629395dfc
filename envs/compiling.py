"""The one way in which simulators are compiled."""

from collections.abc import Callable
from typing import TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable)


def compiled(function: Function) -> Function:
    """Compile at the first call and cache on disk.

    numba renews a cache only when the function's own file changes. So a compiled function calls no
    function, and reads no constant, from another file: such values arrive as arguments.
    """
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))
