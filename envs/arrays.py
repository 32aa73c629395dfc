"""Saving and restoring a struct of arrays."""

from typing import Any

import numpy as np


def copy_arrays(struct: Any) -> dict[str, np.ndarray]:
    """The fields of a named tuple of arrays."""
    return {name: array.copy() for name, array in struct._asdict().items()}


def restore_arrays(struct: Any, saved: dict[str, np.ndarray]) -> None:
    """A field that is newer than what was saved keeps the value that it has."""
    for name, array in saved.items():
        getattr(struct, name)[...] = array
