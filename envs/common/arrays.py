"""Saving and restoring structs: named tuples of NumPy arrays, whose field names are the keys in a checkpoint."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def copy_arrays(struct: Any) -> dict[str, np.ndarray]:
    return {name: array.copy() for name, array in struct._asdict().items()}


def restore_arrays(struct: Any, saved: dict[str, np.ndarray]) -> None:
    """Restore in place, because other objects share the arrays. A field missing from `saved` keeps its value."""
    for name, array in saved.items():
        getattr(struct, name)[...] = array


def copy_structs(structs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: copy_arrays(struct) for name, struct in structs.items()}


def restore_structs(structs: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    """Restore each struct in place. Other keys of `saved` are ignored, and a struct that it lacks is unchanged."""
    for name, struct in structs.items():
        restore_arrays(struct, saved.get(name, {}))
