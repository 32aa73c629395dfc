"""Minari's data sets, in its HDF5, Arrow and Parquet storage."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from PIL import Image

from ...spaces import as_parts, from_parts, members
from .episode import Episode, check_size
from .imitation import dense


def hdf5_episodes(path: Path, observation_space: spaces.Space) -> Iterator[Episode]:
    import h5py

    def read(node: Any) -> Any:
        if isinstance(node, h5py.Group):
            return {key: read(node[key]) for key in node if isinstance(node[key], h5py.Dataset)}
        check_size(node.shape, node.dtype)
        return node[()]

    with h5py.File(path, "r") as file:
        for name in sorted((name for name in file if name.startswith("episode_")), key=lambda name: int(name[8:])):
            observations, actions, rewards = (read(file[name][key]) for key in ("observations", "actions", "rewards"))
            yield Episode(_decoded(observations, observation_space), actions, rewards)


def table_episodes(path: Path, observation_space: spaces.Space) -> Iterator[Episode]:
    """A folder for each episode, whose actions and rewards are padded by a row."""
    import pyarrow as pa
    import pyarrow.dataset

    def read(column: Any) -> Any:
        if pa.types.is_struct(column.type):
            return {field.name: read(column.field(field.name)) for field in column.type}
        return dense(column)

    for folder in sorted((folder for folder in path.iterdir() if folder.name.isdigit()), key=lambda f: int(f.name)):
        files = sorted(map(str, folder.glob("part-*")))
        table = pyarrow.dataset.dataset(files, format=Path(files[0]).suffix[1:]).to_table(
            ["observations", "actions", "rewards"]
        )
        observations, actions, rewards = (read(column.combine_chunks()) for column in table.columns)
        yield Episode(_decoded(observations, observation_space), actions[:-1], rewards[:-1])


def _decoded(observations: Any, observation_space: spaces.Space) -> Any:
    """Images may be stored as JPEG, and tables store other arrays flat."""
    parts = dict(as_parts(observations))
    for key, space in members(observation_space).items():
        rows, shape = parts.get(key), space.shape or ()
        if not isinstance(rows, np.ndarray) or len(shape) < 2 or rows.ndim > 2:
            continue
        if rows.ndim == 2 and rows.shape[1] == np.prod(shape):
            parts[key] = rows.reshape(-1, *shape)
        elif bytes(rows[0][:2]) == b"\xff\xd8":
            parts[key] = np.stack([np.asarray(Image.open(io.BytesIO(bytes(row)), formats=["JPEG"])) for row in rows])
    return from_parts(parts)
