"""Save nested state (a tree) as one safetensors file: arrays as tensors, and the structure as JSON metadata."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch as th

from .errors import RunError


def save_tree(path: Path, tree: Any) -> None:
    structure, arrays = _encode_tree(tree)
    try:
        safetensors.numpy.save_file(arrays, path, metadata={"tree": structure})
    except safetensors.SafetensorError as error:
        path.unlink(missing_ok=True)
        # safetensors has no errno, only a message such as "I/O error: File too large (os error 27)".
        if failure := re.search(r"([^:]*) \(os error (\d+)\)", str(error)):
            number = int(failure[2])  # on Windows a winerror, from which OSError works out the errno
            raise OSError(number, failure[1].strip(), str(path), number) from error
        raise RunError(f"safetensors cannot store this run's state ({error}).") from error


def load_tree(path: Path) -> Any:
    """Raise ValueError for a file that `save_tree` did not write."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return _decode_tree(file.metadata()["tree"], file.get_tensor)
    except (safetensors.SafetensorError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(str(error)) from error


def tree_to_bytes(tree: Any) -> bytes:
    """Serialise a tree for another process: one line of JSON, then the arrays."""
    structure, arrays = _encode_tree(tree)
    return structure.encode() + b"\n" + safetensors.numpy.save(arrays)


def tree_from_bytes(content: bytes) -> Any:
    structure, _, arrays = content.partition(b"\n")
    return _decode_tree(structure.decode(), safetensors.numpy.load(arrays).__getitem__)


def _encode_tree(tree: Any) -> tuple[str, dict[str, np.ndarray]]:
    arrays: dict[str, np.ndarray] = {}
    names: dict[tuple, str] = {}  # a layer that several modules share is stored once

    def store(array: np.ndarray, name: str, identity: tuple) -> str:
        if identity not in names:
            names[identity] = name if name not in arrays else f"{name}#{len(arrays)}"
            arrays[names[identity]] = np.require(array, requirements="C")
        return names[identity]

    def encode(value: Any, name: str) -> Any:
        if isinstance(value, th.Tensor):
            identity = value.data_ptr(), value.shape, value.stride(), value.dtype
            return {"tensor": store(value.detach().cpu().numpy(), name, identity)}
        if isinstance(value, np.generic):
            return {"scalar": [value.dtype.name, value.item()]}
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return {"array": store(value, name, (len(arrays),))} | _layout(value)
        if isinstance(value, dict):
            return {"dict": [[encode(key, name), encode(item, f"{name}/{key}")] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [encode(item, f"{name}/{index}") for index, item in enumerate(value)]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, str | int | float | None):
            return value
        raise RunError(f"The state at {name} is a {type(value).__name__}. Save arrays, numbers, text, lists and dicts.")

    return json.dumps(encode(tree, ""), separators=(",", ":")), arrays


def _layout(array: np.ndarray) -> dict[str, Any]:
    """Return the strides of a transposed array. torch picks kernels by strides, so they affect its rounding."""
    span = array.itemsize + sum((size - 1) * stride for size, stride in zip(array.shape, array.strides))
    is_dense = array.size and span == array.nbytes and min(array.strides, default=0) > 0
    is_transposed = is_dense and array.strides != np.empty(array.shape, array.dtype).strides
    return {"strides": array.strides} if is_transposed else {}


def _decode_tree(structure: str, stored: Callable[[str], np.ndarray]) -> Any:
    def decode(node: Any) -> Any:
        match node:
            case {"tensor": name}:
                return th.from_numpy(stored(name).copy())
            case {"array": name, "strides": strides}:
                values = stored(name)
                array: np.ndarray = np.ndarray(values.shape, values.dtype, bytearray(values.nbytes), 0, strides)
                array[...] = values
                return array
            case {"array": name}:
                return np.require(stored(name), requirements="W")
            case {"scalar": [dtype, value]}:
                return np.dtype(dtype).type(value)
            case {"dict": items}:
                return {decode(key): decode(item) for key, item in items}
            case {"tuple": items}:
                return tuple(map(decode, items))
            case list():
                return list(map(decode, node))
        return node

    return decode(json.loads(structure))
