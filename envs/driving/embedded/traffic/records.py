"""Arrays of records, in which traffic keeps its tables and its state.

A step reads every field of a few vehicles and lane nodes, and spends most of its time waiting for memory. A record
keeps those fields in one cache line. Compiled code reads them as attributes, and Python through `np.recarray`.
"""

from typing import Any, TypeAlias

import numpy as np

CACHE_LINE_BYTES = 64

Record: TypeAlias = Any  # one element of such an array; writing to its fields changes the array


def record_type(**fields: Any) -> np.dtype:
    """Return a type with C's padding, as NumPy would load it from a file: numba compiles anew for any other flags."""
    padded = np.dtype(list(fields.items()), align=True)
    return np.lib.format.descr_to_dtype(np.lib.format.dtype_to_descr(padded))


def table(dtype: np.dtype, shape: int | tuple[int, ...], **columns: Any) -> np.ndarray:
    """Return an array of records that starts on a cache line. A field that `columns` does not give is 0."""
    n_bytes = int(np.prod(shape)) * dtype.itemsize
    memory = np.zeros(n_bytes + CACHE_LINE_BYTES, np.uint8)
    records = np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % CACHE_LINE_BYTES)
    restore_fields(records, columns)
    return records


def copy_fields(records: np.ndarray) -> dict[str, np.ndarray]:
    return {name: records[name].copy() for name in records.dtype.names or ()}


def restore_fields(records: np.ndarray, saved: dict[str, Any]) -> None:
    for name, values in saved.items():
        records[name] = values
