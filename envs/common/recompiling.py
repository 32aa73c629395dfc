"""Pickling a compiled function as its Python code, for a process that cannot import its module."""

from collections.abc import Callable
from typing import Any

import numba

COMPILED_FUNCTION = type(numba.njit(lambda: None))


def reduce_compiled(function: Any) -> tuple[Callable, tuple]:
    """For `copyreg.pickle`. numba's own pickle names the modules of all that the function uses."""
    is_ours = hasattr(function.py_func, "fingerprint")  # from compiling.py
    return (_compile, (function.py_func,)) if is_ours else function.__reduce__()


def _compile(function: Any) -> Any:
    function.__module__ = None  # or numba would import it
    return numba.njit(function, error_model="numpy")
