"""The numba decorators that every simulator uses.

numba recompiles a cached function only when its own file changes. Here the name of the cache entry also has a hash of
what that file imports: compiled functions, constants, enums and the fields of named tuples. So a compiled function may
use those from any file, provided that they are imported by name, at the top of its own.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from enum import EnumMeta
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable)

# numba compiles a helper again for each width of integer that it is given, so narrow ones are widened first.
widen = cast(Callable[[Any], int], np.int64)

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile at the first call, and cache the result on disk if a folder is writable. A call releases the GIL."""
    return _jit(function, may_allocate=True)


def kernel(function: Function) -> Function:
    """Like `compiled`, for a function that neither allocates nor returns an array, nor copies one slice to another.

    It needs no reference counts. Those are atomic, and cost more than the arithmetic where named tuples are passed on.
    """
    return _jit(function, may_allocate=False)


def inlined(function: Function) -> Function:
    """Mark a helper of compiled functions, with the limits of a `kernel`. Called from Python, it runs as Python.

    It compiles faster than a `kernel`, since it gets no wrapper for Python, and its arguments cost nothing to pass.
    """
    _add_fingerprint(function)
    return cast(Function, register_jitable(_nrt=False, forceinline=True, **_OPTIONS)(function))


def _jit(function: Function, may_allocate: bool) -> Function:
    function.__qualname__ += f"_{_add_fingerprint(function)}"  # numba names its cache files after this
    njit = partial(numba.njit, nogil=True, _nrt=may_allocate, **_OPTIONS)
    try:
        return cast(Function, njit(cache=True)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, njit()(function))


def _add_fingerprint(function: Any) -> str:
    """Give the function a hash of its file and of that file's imports, which functions that import it then include."""
    module = function.__globals__
    if "__fingerprint__" not in module:
        imports = [(name, text) for name, value in module.items() if name[:2] != "__" and (text := _describe(value))]
        digest = hashlib.sha256(repr([_OPTIONS, imports]).encode())
        with suppress(OSError):  # a function that has no file is not cached either
            digest.update(Path(function.__code__.co_filename).read_bytes())
        module["__fingerprint__"] = digest.hexdigest()[:12]
    function.fingerprint = module["__fingerprint__"]
    return function.fingerprint


def _describe(value: Any) -> str:
    """Return what numba would freeze into machine code of this global, or "" if nothing."""
    if isinstance(value, np.ndarray):
        return repr((value.dtype, value.shape, value.tobytes()))
    if isinstance(value, int | float | np.number | np.dtype):
        return repr(value)
    if isinstance(value, tuple):
        return repr([_describe(item) for item in value])
    if isinstance(value, EnumMeta):
        return repr(list(value))
    if isinstance(value, type) and issubclass(value, tuple):
        return repr([(field, _describe(kind)) for field, kind in getattr(value, "__annotations__", {}).items()])
    return getattr(value, "fingerprint", "") if callable(value) else ""
