"""Demonstrations on disk: an LMDB of steps, each compressed separately for random access.

`demos.json` holds the format version, the spaces, a row for each episode and the checksum of `data.mdb`. A row has the
length, the return and, where they are known, whether the episode terminated and whether it succeeded. In a
merged store, rows from a source that lacks those flags have its number as "source".

In `data.mdb`, step i is under b"s" + i, and the observation after episode e's last step under b"f" + e (8-byte
big-endian numbers). A value is one step, as `StepCodec` packs it.
"""

import errno
import glob
import json
import os
import secrets
import shutil
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar

import lmdb
import numpy as np
from gymnasium import spaces

from ..common.checksums import checksum
from ..common.spaces import as_parts, build_space, describe_space, from_parts, mismatch
from .codec import StepCodec, put_steps, take_steps
from .codec import Steps as Steps

FORMAT = 1
INDEX, DATA = "demos.json", "data.mdb"
ROWS_AT_ONCE = 256  # in a pass over all steps; this bounds the memory that images take
MAX_UNPACKED_MB = 256  # demonstrations that are larger than this when decompressed stay on disk
MAX_INDEX_MB = 256  # some millions of episodes

Failure = Callable[[Mapping[str, Any]], str | None]  # gives the cause if an episode failed, as `TaskSpec.failure` does


class DemonstrationError(ValueError):
    """Demonstrations cannot be read or written. The message gives the cause and the cure."""


class DemonstrationMismatch(DemonstrationError):
    """The demonstrations are intact, but their spaces are not the environment's."""


class _Database:
    """LMDB lets a process open a file only once, so all readers of a file share one handle."""

    _open: ClassVar["weakref.WeakValueDictionary[tuple[int, int], _Database]"] = weakref.WeakValueDictionary()

    def __init__(self, path: Path) -> None:
        self.lmdb = lmdb.open(str(path), subdir=False, readonly=True, lock=False, readahead=False)

    @classmethod
    def shared(cls, path: Path) -> "_Database":
        identity = path.stat().st_dev, path.stat().st_ino
        return cls._open.get(identity) or cls._open.setdefault(identity, cls(path))


class Demonstrations:
    """A folder of demonstrations, opened for reading. Its length is its number of steps."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        try:
            index = read_index(self.path)
            is_newer = index["format"] > FORMAT
            if not is_newer:
                self._open(index)
        except (OSError, ValueError, KeyError, TypeError, RecursionError, lmdb.Error) as error:
            raise DemonstrationError(
                f"The demonstrations in {path} are missing or damaged ({error}). Copy or record them again."
            ) from None
        if is_newer:
            raise DemonstrationError(
                f"The demonstrations in {path} have format {index['format']}, from a newer release. Upgrade manege."
            )

    def _open(self, index: dict[str, Any]) -> None:
        if checksum(self.path / DATA) != index["sha256"]:  # LMDB would crash the process on a truncated file
            raise ValueError(f"{DATA} does not match its checksum")
        self.observation_space = build_space(index["observation_space"])
        self.action_space = build_space(index["action_space"])
        self.source: dict[str, Any] = index["source"]
        self.episodes: list[dict[str, Any]] = index["episodes"]
        self._ends = np.cumsum([episode["length"] for episode in self.episodes])
        self._codec = StepCodec(self.observation_space, self.action_space)
        self._unpacked: Steps | None = None
        self._database = _Database.shared(self.path / DATA)
        if not self.episodes or self._database.lmdb.stat()["entries"] != len(self) + len(self.episodes):
            raise ValueError(f"{INDEX} does not list the episodes of {DATA}")
        self.read([0])

    def __len__(self) -> int:
        return int(self._ends[-1])

    def read(self, indices: Iterable[int]) -> Steps:
        if self._unpacked is None:
            return self._read([_key(b"s", index) for index in indices])
        rows = indices if isinstance(indices, np.ndarray) else np.fromiter(indices, int)
        if len(outside := rows[(rows < 0) | (rows >= len(self))]):
            raise IndexError(f"There is no step {outside[0]} among {len(self)}.")
        return take_steps(self._unpacked, rows)

    def unpack_if_small(self) -> None:
        """Decompress every step into memory, if they fit in `MAX_UNPACKED_MB`. It pays when each is read many times."""
        if self._unpacked is None and len(self) * self._codec.record_bytes <= MAX_UNPACKED_MB << 20:
            steps = self._codec.empty(len(self))
            for start in range(0, len(self), ROWS_AT_ONCE):
                end = min(start + ROWS_AT_ONCE, len(self))
                put_steps(steps, slice(start, end), self.read(range(start, end)))
            self._unpacked = steps

    def read_following(self, indices: np.ndarray) -> tuple[Any, np.ndarray]:
        """The observation after each of these steps, and whether the step was its episode's last."""
        episodes = np.searchsorted(self._ends, indices, side="right")
        is_last = self._ends[episodes] == indices + 1
        keys = [_key(b"f", e) if last else _key(b"s", i + 1) for i, e, last in zip(indices, episodes, is_last)]
        return self._read(keys).observations, is_last

    def check_fits(self, environment: Any) -> None:
        """Raise unless the spaces match those of `environment`, which must have no preprocessing wrappers."""
        if difference := mismatch(self, environment):
            raise DemonstrationMismatch(
                f"The demonstrations in {self.path} have {difference}. "
                "Record them again with the same environment and settings."
            )

    def copy_to(self, writer: "DemonstrationWriter") -> None:
        """Add every episode. Its steps are packed again, since the writer's spaces may have other dtypes."""
        for episode, end in zip(self.episodes, self._ends.tolist()):
            frames = []
            for start in range(end - episode["length"], end, ROWS_AT_ONCE):
                steps = self.read(range(start, min(start + ROWS_AT_ONCE, end)))
                frames += writer.pack_rows(steps, range(len(steps.actions)))
            final = {key: rows[0] for key, rows in as_parts(self.read_following(np.array([end - 1]))[0]).items()}
            writer.add_episode(frames, from_parts(final), *map(episode.get, ("return", "terminated", "success")))

    def _read(self, keys: Sequence[bytes]) -> Steps:
        with self._database.lmdb.begin() as transaction:
            frames: list[Any] = list(map(transaction.get, keys))
        if None in frames:
            missing = int.from_bytes(keys[frames.index(None)][1:], "big")
            raise IndexError(f"There is no step {missing} among {len(self)}.")
        return self._codec.unpack(frames)


class DemonstrationWriter:
    """A context manager that writes demonstrations. The folder appears only if the block raises no exception.

    :param failure: episodes for which it gives a cause are left out, and counted in `failures`.
    """

    def __init__(
        self,
        path: str | Path,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        source: dict[str, Any],
        failure: Failure = lambda episode: None,
    ) -> None:
        self.path = Path(path).resolve()
        if self.path.exists() and (self.path.is_file() or any(self.path.iterdir())):
            raise DemonstrationError(f"{path} is not empty. Record into a new folder.")
        self.observation_space, self.action_space = observation_space, action_space
        self.episodes: list[dict[str, Any]] = []
        self.failure, self.failures = failure, Counter[str]()
        self._index = {
            "format": FORMAT,
            "observation_space": describe_space(observation_space),
            "action_space": describe_space(action_space),
            "source": source,
            "episodes": self.episodes,
        }
        codec = StepCodec(observation_space, action_space)
        self.pack, self.pack_rows = codec.pack, codec.pack_rows  # they give the steps for `add_episode`
        self.n_steps = 0
        # The name is random, because an existing path could be the user's own folder, or a symlink.
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self._draft = self.path.with_name(f".{self.path.name}.{secrets.token_hex(4)}.partial")
        self._draft.mkdir()
        try:
            with self._as_os_error():
                self._lmdb = lmdb.open(str(self._draft / DATA), subdir=False, map_size=1 << 20, lock=False, sync=False)
        except BaseException:
            shutil.rmtree(self._draft, ignore_errors=True)
            raise

    def add_episode(
        self,
        steps: Sequence[bytes],
        final_observation: Any,
        episode_return: float | None,
        terminated: bool | None = None,
        success: bool | None = None,
        measures: Mapping[str, Any] | None = None,
    ) -> None:
        """`terminated` is False for a time-out, and `success` is the task's own report. None is unknown.

        The task's `measures` serve only to tell whether the episode failed.
        """
        flags = {"terminated": terminated, "success": success}
        ending = {name: bool(flag) for name, flag in flags.items() if flag is not None}
        row = {"length": len(steps), "return": episode_return, **ending}
        if cause := self.failure({**(measures or {}), **row}):
            self.failures[str(cause)] += 1
            return
        items = [(_key(b"s", self.n_steps + offset), step) for offset, step in enumerate(steps)]
        items.append((_key(b"f", len(self.episodes)), self.pack(final_observation)))
        while True:
            try:
                with self._as_os_error(), self._lmdb.begin(write=True) as transaction:
                    transaction.cursor().putmulti(items)
                break
            except lmdb.MapFullError:
                self._lmdb.set_mapsize(2 * self._lmdb.info()["map_size"])
        self.episodes.append(row)
        self.n_steps += len(steps)

    def describe_failures(self) -> str:
        """Such as "3 of 20 episodes failed (collision: 2, blocked: 1)"."""
        n_failed = self.failures.total()
        causes = ", ".join(f"{cause}: {count:,}" for cause, count in self.failures.most_common())
        return f"{n_failed:,} of {n_failed + len(self.episodes):,} episodes failed ({causes})"

    def __enter__(self) -> "DemonstrationWriter":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            with closing(self._lmdb):
                if error is not None:
                    return
                with self._as_os_error():
                    self._lmdb.sync(True)
            if self.failures and not self.episodes:
                raise DemonstrationError(
                    f"In the demonstrations, {self.describe_failures()}, and failed episodes are never taught. "
                    "Give ones in which the expert succeeds."
                )
            if not self.n_steps:
                raise DemonstrationError("The demonstrations hold no step. Give at least one episode.")
            (self._draft / INDEX).write_text(json.dumps(self._index | {"sha256": checksum(self._draft / DATA)}))
            if self.path.exists():
                self.path.rmdir()
            self._draft.rename(self.path)
            # Remove the drafts that killed recordings left behind. rmtree does not follow a symlink.
            for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'[0-9a-f]' * 8}.partial"):
                shutil.rmtree(draft, ignore_errors=True)
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)

    @contextmanager
    def _as_os_error(self) -> Iterator[None]:
        """Turn LMDB's errors into OSErrors. They carry no errno, but their text ends with its `strerror`."""
        try:
            yield
        except lmdb.MapFullError:
            raise
        except lmdb.Error as error:
            number = next((number for number in errno.errorcode if str(error).endswith(os.strerror(number))), None)
            if number == errno.EIO:  # LMDB reports a short write as EIO. On a full disk, this write raises ENOSPC.
                with (self._draft / DATA).open("ab") as file:
                    file.write(bytes(1 << 16))
            raise OSError(number, os.strerror(number) if number else str(error), str(self.path)) from error


def read_index(folder: Path) -> Any:
    """The unchecked content of a store's `demos.json`."""
    if (folder / INDEX).stat().st_size > MAX_INDEX_MB << 20:
        raise ValueError(f"{INDEX} is over {MAX_INDEX_MB} MB")
    return json.loads((folder / INDEX).read_bytes())


def _key(kind: bytes, number: int) -> bytes:
    return kind + int(number).to_bytes(8, "big")
