"""The `imitation` library's two layouts: an `.npz` file, and a folder of Arrow streams."""

import itertools
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .episode import Episode, InvalidEpisode, check_size


class _ArrayReader:
    """Reads one array of an `.npz` file in order, a few rows at a time, so that it need not fit in memory."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        if f"{name}.npy" not in archive.namelist():
            raise ValueError(f"it has no array {name!r}; imitation's files have obs, acts and indices")
        self.file = archive.open(f"{name}.npy")
        is_old = np.lib.format.read_magic(self.file) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_old else np.lib.format.read_array_header_2_0
        self.shape, fortran_order, self.dtype = read_header(self.file)
        if self.dtype.hasobject:
            raise ValueError(f"its array {name!r} is pickled, and pickles are never loaded; save it as plain numbers")
        self._whole = self._read(self.shape[::-1]).T if fortran_order else None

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
        observations, actions, cuts = (_ArrayReader(archive, name) for name in ("obs", "acts", "indices"))
        rewards = _ArrayReader(archive, "rews") if "rews.npy" in archive.namelist() else None
        lengths = np.diff([0, *cuts.take(cuts.shape[0]).astype(int), actions.shape[0]])
        n_steps, n_finals = actions.shape[0], observations.shape[0] - actions.shape[0]
        if lengths.min() < 0:
            raise InvalidEpisode(
                f"indices that fall, or pass its {n_steps} actions. Give each episode's end, but for the last."
            )
        if n_finals not in (0, len(lengths)):  # the arrays cannot tell which episode is at fault
            raise InvalidEpisode(
                f"{observations.shape[0]} observations, but its {n_steps} actions, which its indices cut into "
                f"{len(lengths)} episodes, need {n_steps + len(lengths)}. "
                "Keep the observation before each action, and the one after the last action of every episode."
            )
        if rewards and rewards.shape[0] != n_steps:
            raise InvalidEpisode(
                f"{rewards.shape[0]} rewards for {n_steps} actions. Keep one for each, or leave out rews."
            )
        terminal = _terminal_flags(archive, len(lengths))
        for number, length in enumerate(lengths.tolist()):
            yield Episode(
                f"episode {number}",
                observations.take(length + 1 if n_finals else length),
                actions.take(length),
                rewards.take(length) if rewards else None,
                _terminated(terminal[number]),
            )


def _terminal_flags(archive: zipfile.ZipFile, n_episodes: int) -> list[bool]:
    flags = _ArrayReader(archive, "terminal") if "terminal.npy" in archive.namelist() else None
    return flags.take(n_episodes).tolist() if flags and flags.shape == (n_episodes,) else [True] * n_episodes


def _terminated(terminal: bool) -> bool | None:
    """imitation's `terminal` is also true for a time-out, so True means unknown."""
    return None if terminal else False


def arrow_episodes(path: Path) -> Iterator[Episode]:
    import pyarrow as pa

    numbers = itertools.count()
    for shard in json.loads((path / "state.json").read_bytes())["_data_files"]:
        with pa.memory_map(str(path / Path(shard["filename"]).name)) as file:
            for batch in pa.ipc.open_stream(file):
                for row in range(batch.num_rows):
                    yield Episode(
                        f"episode {next(numbers)}",
                        arrow_to_numpy(batch["obs"][row].values),
                        arrow_to_numpy(batch["acts"][row].values),
                        arrow_to_numpy(batch["rews"][row].values) if "rews" in batch.schema.names else None,
                        _terminated("terminal" not in batch.schema.names or batch["terminal"][row].as_py()),
                    )


def arrow_to_numpy(column: Any) -> np.ndarray:
    """An Arrow array of equally long nested lists, as one NumPy array."""
    shape = [len(column)]
    while hasattr(column.type, "value_type"):
        column, count = column.flatten(), len(column)
        shape.append(len(column) // max(count, 1))
    return column.to_numpy(zero_copy_only=False).reshape(shape)
