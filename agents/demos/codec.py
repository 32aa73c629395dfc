"""Compressing steps one by one, so that any of them can be read alone."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import zstandard
from gymnasium import spaces

from ..common.spaces import as_parts, from_parts, members


class Steps(NamedTuple):
    observations: Any  # an array, or a dict of them
    actions: np.ndarray
    rewards: np.ndarray


def take_steps(steps: Steps, rows: np.ndarray) -> Steps:
    """A copy of these rows of a batch."""
    parts = {key: part.take(rows, axis=0) for key, part in as_parts(steps.observations).items()}
    return Steps(from_parts(parts), steps.actions.take(rows, axis=0), steps.rewards.take(rows))


def put_steps(steps: Steps, rows: np.ndarray | slice, values: Steps) -> None:
    """Overwrite these rows of a batch."""
    for key, part in as_parts(steps.observations).items():
        part[rows] = as_parts(values.observations)[key]
    steps.actions[rows], steps.rewards[rows] = values.actions, values.rewards


class StepCodec:
    """A step is one zstd frame of a record: the observation's parts, the action and a float32 reward, little-endian."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self._keys = list(members(observation_space))
        parts = {f"observation/{key}": space for key, space in members(observation_space).items()}
        parts["action"] = action_space
        fields = [(name, np.dtype(space.dtype).newbyteorder("<"), space.shape) for name, space in parts.items()]
        self._dtype = np.dtype([*fields, ("reward", "<f4")])
        self.record_bytes = self._dtype.itemsize
        self._compressor = zstandard.ZstdCompressor(level=3)

    def pack(self, observation: Any, action: Any = 0, reward: float = 0.0) -> bytes:
        return self._compress(self._records((), observation, action, reward).tobytes())

    def pack_rows(self, steps: Steps, rows: Iterable[int]) -> list[bytes]:
        """Compress these rows of a batch."""
        records = self.to_records(steps)
        return [self._compress(records[row]) for row in rows]

    def unpack(self, frames: Sequence[bytes]) -> Steps:
        return self.from_records(self.decompress(frames))

    def empty(self, n_steps: int) -> Steps:
        """Uninitialised arrays for a batch."""
        arrays = [np.empty(n_steps, self._dtype[name]) for name in self._dtype.names or ()]
        return Steps(from_parts(dict(zip(self._keys, arrays))), *arrays[-2:])

    def to_records(self, steps: Steps) -> np.ndarray:
        """A batch of steps as uint8 (batch, record_bytes)."""
        shape = (len(steps.rewards),)
        actions = steps.actions.reshape(shape + self._dtype["action"].shape)  # an expert may give 0.5 for [0.5]
        records = self._records(shape, steps.observations, actions, steps.rewards)
        return records.view(np.uint8).reshape(-1, self.record_bytes)

    def from_records(self, records: np.ndarray) -> Steps:
        fields = records.reshape(-1).view(self._dtype)
        parts = {key: fields[f"observation/{key}"].copy() for key in self._keys}
        return Steps(from_parts(parts), fields["action"].copy(), fields["reward"].copy())

    def decompress(self, frames: Sequence[bytes]) -> np.ndarray:
        """The frames' records, as uint8 (batch, record_bytes)."""
        # Reading all frames as one stream decompresses them straight into the array.
        records = np.empty((len(frames), self.record_bytes), np.uint8)
        stream = zstandard.ZstdDecompressor().stream_reader(b"".join(frames), read_across_frames=True)
        sizes = set(map(zstandard.frame_content_size, frames))
        if sizes - {self.record_bytes} or (frames and stream.readinto(records.reshape(-1)) != records.nbytes):
            raise ValueError("the stored steps do not match their spaces")
        return records

    def _records(self, shape: tuple[int, ...], observations: Any, actions: Any, rewards: Any) -> np.ndarray:
        records = np.zeros(shape, self._dtype)
        for key, part in as_parts(observations).items():
            records[f"observation/{key}"] = part
        records["action"], records["reward"] = actions, rewards
        return records

    def _compress(self, record: Any) -> bytes:
        # Copied, since zstandard returns its result in a block of the size that the worst case would need.
        return bytes(memoryview(self._compressor.compress(record)))
