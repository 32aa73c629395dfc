"""Saving and restoring a struct of arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def copy_arrays(struct: Any) -> dict[str, np.ndarray]:
    """The fields of a named tuple of arrays."""
    return {name: array.copy() for name, array in struct._asdict().items()}


def restore_arrays(struct: Any, saved: dict[str, np.ndarray]) -> None:
    """In place, since others hold the arrays. A field that an older checkpoint lacks keeps its present value."""
    for name, array in saved.items():
        getattr(struct, name)[...] = array


def copy_structs(structs: Mapping[str, Any]) -> dict[str, Any]:
    """`copy_arrays` of each, by name."""
    return {name: copy_arrays(struct) for name, struct in structs.items()}


def restore_structs(structs: Mapping[str, Any], saved: Mapping[str, Any]) -> None:
    """`saved` may hold other things too. A struct that an older checkpoint lacks stays as it is."""
    for name, struct in structs.items():
        restore_arrays(struct, saved.get(name, {}))
