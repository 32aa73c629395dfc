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


class StepCodec:
    """A step is one zstd frame of the observation's parts, the action and a float32 reward, packed little-endian."""

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space) -> None:
        self._keys = list(members(observation_space))
        parts = {f"observation/{key}": space for key, space in members(observation_space).items()}
        parts["action"] = action_space
        fields = [(name, np.dtype(space.dtype).newbyteorder("<"), space.shape) for name, space in parts.items()]
        self._dtype = np.dtype([*fields, ("reward", "<f4")])
        self._compressor = zstandard.ZstdCompressor(level=3)

    def pack(self, observation: Any, action: Any = 0, reward: float = 0.0) -> bytes:
        return self._compress(self._records((), observation, action, reward))

    def pack_rows(self, steps: Steps, rows: Iterable[int]) -> list[bytes]:
        """Compress these rows of a batch."""
        shape = (len(steps.rewards),)
        actions = steps.actions.reshape(shape + self._dtype["action"].shape)  # an expert may give 0.5 for [0.5]
        records = self._records(shape, steps.observations, actions, steps.rewards)
        return [self._compress(records[row]) for row in rows]

    def unpack(self, frames: Sequence[bytes]) -> Steps:
        # Reading all frames as one stream decompresses them straight into the array.
        records = np.empty(len(frames), self._dtype)
        stream = zstandard.ZstdDecompressor().stream_reader(b"".join(frames), read_across_frames=True)
        sizes = set(map(zstandard.frame_content_size, frames))
        if sizes - {self._dtype.itemsize} or (frames and stream.readinto(records.view(np.uint8)) != records.nbytes):
            raise ValueError("the stored steps do not match their spaces")
        parts = {key: records[f"observation/{key}"].copy() for key in self._keys}
        return Steps(from_parts(parts), records["action"].copy(), records["reward"].copy())

    def _records(self, shape: tuple[int, ...], observations: Any, actions: Any, rewards: Any) -> np.ndarray:
        records = np.zeros(shape, self._dtype)
        for key, part in as_parts(observations).items():
            records[f"observation/{key}"] = part
        records["action"], records["reward"] = actions, rewards
        return records

    def _compress(self, record: np.ndarray) -> bytes:
        # Copied, since zstandard returns its result in a block of the size that the worst case would need.
        return bytes(memoryview(self._compressor.compress(record.tobytes())))
