"""Minari's data sets, in its HDF5, Arrow and Parquet storage."""

import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from .episode import Episode, check_size
from .imitation import arrow_to_numpy

METADATA = "metadata.json"  # of the data set; in Arrow and Parquet, each episode's folder has one too
_COLUMNS = ("observations", "actions", "rewards", "terminations")
_JPEG_START = b"\xff\xd8\xff"


def hdf5_episodes(path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> Iterator[Episode]:
    import h5py

    def read(node: Any) -> Any:
        if isinstance(node, h5py.Group):  # a Tuple's parts are numbered as in the other storages
            return {key.removeprefix("_index_"): read(node[key]) for key in node}
        check_size(node.shape, node.dtype)
        return node[()]

    shapes = _shapes_of(observation_space), _shapes_of(action_space)
    with h5py.File(path, "r") as file:
        for name in sorted((name for name in file if name.startswith("episode_")), key=lambda name: int(name[8:])):
            yield _episode(name[8:], {key: read(file[name][key]) for key in _COLUMNS if key in file[name]}, *shapes)


def table_episodes(path: Path, observation_space: spaces.Space, action_space: spaces.Space) -> Iterator[Episode]:
    """Arrow and Parquet storage has a table for each episode, with a row an observation; other columns are padded."""
    import pyarrow as pa
    import pyarrow.dataset

    def read(column: Any, n_rows: int) -> Any:
        if pa.types.is_struct(column.type):
            return {field.name: read(column.field(field.name), n_rows) for field in column.type}
        return arrow_to_numpy(column[:n_rows])

    # Tables hold every array flat. Only the data set's own spaces tell a 2x3 array from a 3x2 one.
    metadata = json.loads((path / METADATA).read_bytes())
    shapes = [
        _stored_shapes(json.loads(metadata[key])) if key in metadata else _shapes_of(space)
        for key, space in (("observation_space", observation_space), ("action_space", action_space))
    ]
    wanted = _shapes_of(observation_space), _shapes_of(action_space)
    for folder in sorted((folder for folder in path.iterdir() if folder.name.isdigit()), key=lambda f: int(f.name)):
        files = sorted(map(str, folder.glob("part-*")))
        parts = pyarrow.dataset.dataset(files, format=Path(files[0]).suffix[1:])
        table = parts.to_table([key for key in _COLUMNS if key in parts.schema.names])
        own = json.loads((folder / METADATA).read_bytes()) if (folder / METADATA).exists() else {}
        n_steps = own.get("total_steps", len(table) - 1)
        columns = {
            key: read(table[key].combine_chunks(), len(table) if key == "observations" else n_steps)
            for key in table.column_names
        }
        for key, stored in zip(("observations", "actions"), shapes):
            columns[key] = _decoded(columns[key], stored)
        yield _episode(folder.name, columns, *wanted)


def _episode(number: str, columns: dict[str, Any], observation_shapes: Any, action_shapes: Any) -> Episode:
    ends = columns.get("terminations", ())
    return Episode(
        f"episode {number}",
        _decoded(columns["observations"], observation_shapes),
        _decoded(columns["actions"], action_shapes),
        columns["rewards"],
        terminated=bool(ends[-1]) if len(ends) else None,
    )


def _decoded(rows: Any, shapes: Any) -> Any:
    """Decode JPEG images, and reshape flat rows. `shapes` is nested like `rows`."""
    if isinstance(rows, dict):
        known = shapes if isinstance(shapes, dict) else {}
        return {key: _decoded(part, known.get(key)) for key, part in rows.items()}
    if not isinstance(shapes, tuple) or not len(rows):
        return rows
    if len(shapes) > 1 and _holds_jpeg(rows):
        return np.stack([np.asarray(Image.open(io.BytesIO(bytes(row)), formats=["JPEG"])) for row in rows])
    return rows.reshape(len(rows), *shapes) if rows.shape[1:] == (np.prod(shapes),) else rows


def _holds_jpeg(rows: np.ndarray) -> bool:
    """JPEGs of different lengths form an object array; in HDF5, equally long ones form a 2-D array of bytes."""
    if not (rows.dtype == object or (rows.dtype == np.uint8 and rows.ndim == 2)):
        return False
    return all(isinstance(row, bytes | np.ndarray) and bytes(row[:3]) == _JPEG_START for row in rows)


def _shapes_of(space: spaces.Space) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _shapes_of(member) for key, member in space.spaces.items()}
    return space.shape


def _stored_shapes(space: dict[str, Any]) -> Any:
    """`_shapes_of`, for a space as Minari writes it in JSON."""
    match space["type"]:
        case "Dict":
            return {key: _stored_shapes(member) for key, member in space["subspaces"].items()}
        case "Box":
            return tuple(space["shape"])
        case "MultiDiscrete":
            return np.shape(space["nvec"])
        case "MultiBinary":
            return tuple(np.ravel(space["n"]).tolist())
    return None
