"""The `imitation` library's two layouts: an `.npz` file, and a folder of Arrow streams."""

import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .episode import Episode, check_size


class _Rows:
    """One array of an `.npz` file, read from its start a few rows at a time."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        if f"{name}.npy" not in archive.namelist():
            raise ValueError(f"it has no array {name!r}; imitation's files have obs, acts and indices")
        self.file = archive.open(f"{name}.npy")
        is_old = np.lib.format.read_magic(self.file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        self.shape, by_columns, self.dtype = read_header(self.file)
        if self.dtype.hasobject:
            raise ValueError(f"its array {name!r} is pickled, and pickles are never loaded; save it as plain numbers")
        self._whole = self._read(self.shape[::-1]).T if by_columns else None

    def take(self, count: int) -> np.ndarray:
        if self._whole is None:
            return self._read((count, *self.shape[1:]))
        rows, self._whole = self._whole[:count], self._whole[count:]
        return rows

    def _read(self, shape: tuple[int, ...]) -> np.ndarray:
        check_size(shape, self.dtype)
        return np.frombuffer(self.file.read(int(np.prod(shape)) * self.dtype.itemsize), self.dtype).reshape(shape)


def npz_episodes(path: Path) -> Iterator[Episode]:
    with zipfile.ZipFile(path) as archive:
        observations, actions, cuts = (_Rows(archive, name) for name in ("obs", "acts", "indices"))
        rewards = _Rows(archive, "rews") if "rews.npy" in archive.namelist() else None
        lengths = np.diff([0, *cuts.take(cuts.shape[0]).astype(int), actions.shape[0]])
        if lengths.min() < 0 or observations.shape[0] != actions.shape[0] + len(lengths):
            raise ValueError("its indices do not cut it into episodes that have one observation more than actions")
        for length in lengths.tolist():
            yield Episode(
                observations.take(length + 1), actions.take(length), rewards.take(length) if rewards else None
            )


def arrow_episodes(path: Path) -> Iterator[Episode]:
    import pyarrow as pa

    for shard in json.loads((path / "state.json").read_bytes())["_data_files"]:
        with pa.memory_map(str(path / Path(shard["filename"]).name)) as file:
            for batch in pa.ipc.open_stream(file):
                for row in range(batch.num_rows):
                    rewards = dense(batch["rews"][row].values) if "rews" in batch.schema.names else None
                    yield Episode(dense(batch["obs"][row].values), dense(batch["acts"][row].values), rewards)


def dense(column: Any) -> np.ndarray:
    """An Arrow array of equally long nested lists, as one NumPy array."""
    shape = [len(column)]
    while hasattr(column.type, "value_type"):
        column, count = column.flatten(), len(column)
        shape.append(len(column) // max(count, 1))
    return column.to_numpy(zero_copy_only=False).reshape(shape)
