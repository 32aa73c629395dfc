"""A rollout buffer that keeps images compressed. Semantic masks shrink to a few percent of their size."""

from typing import Any

import numpy as np
import zstandard
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer
from stable_baselines3.common.preprocessing import is_image_space

WORTH_PACKING_BYTES = 256 << 20  # a smaller rollout is not worth the time that compression takes


class PackedImages:
    """A losslessly compressed array of (n_steps, n_envs, ...), written by step and read by flat row."""

    def __init__(self, n_steps: int, n_envs: int, shape: tuple[int, ...]) -> None:
        self.n_envs, self.image_shape = n_envs, shape
        self._frames = [b""] * (n_steps * n_envs)

    def __setitem__(self, step: int, images: np.ndarray) -> None:
        compress = zstandard.ZstdCompressor(level=1).compress
        rows = np.ascontiguousarray(images, np.uint8).reshape(self.n_envs, -1)
        # Copy each result, because zstandard leaves it in an allocation that is sized for the worst case.
        self._frames[step * self.n_envs : (step + 1) * self.n_envs] = [
            bytes(memoryview(compress(row.data))) for row in rows
        ]

    def take(self, rows: list[int]) -> np.ndarray:
        images, decompress = np.empty((len(rows), *self.image_shape), np.uint8), zstandard.ZstdDecompressor().decompress
        for image, row in zip(images, rows):
            image.ravel()[:] = np.frombuffer(decompress(self._frames[row]), np.uint8)
        return images

    @property
    def nbytes(self) -> int:
        return sum(map(len, self._frames))


class PackedRolloutBuffer(DictRolloutBuffer):
    """Read this buffer with `batches.rollout_pairs`: SB3's `get` cannot read compressed images."""

    def reset(self) -> None:
        shapes = self.obs_shape
        images = _images(self.observation_space)
        self.obs_shape = {key: shape for key, shape in shapes.items() if key not in images}
        super().reset()
        self.obs_shape = shapes
        packed: dict[str, Any] = {key: PackedImages(self.buffer_size, self.n_envs, shapes[key]) for key in images}
        self.observations |= packed


def is_worth_packing(observation_space: spaces.Space, n_rows: int) -> bool:
    row_bytes = sum(int(np.prod(space.shape)) for space in _images(observation_space).values())
    return n_rows * row_bytes > WORTH_PACKING_BYTES


def _images(observation_space: spaces.Space) -> dict[str, spaces.Box]:
    parts = observation_space.spaces if isinstance(observation_space, spaces.Dict) else {}
    return {key: space for key, space in parts.items() if isinstance(space, spaces.Box) and is_image_space(space)}
