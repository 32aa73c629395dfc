"""The states that the expert has labelled, in bounded memory."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from ...common.spaces import as_parts, from_parts
from ...demos.codec import StepCodec, Steps
from ...demos.store import Demonstrations


class LabelBuffer:
    """Observations with the expert's actions, each compressed separately.

    Once `max_bytes` are used, it keeps a uniform sample of all that were added (reservoir sampling), so that early
    rounds keep their share, as they would in DAgger's unbounded dataset.
    """

    def __init__(self, observation_space: spaces.Space, action_space: spaces.Space, max_bytes: float) -> None:
        self.codec, self.max_bytes = StepCodec(observation_space, action_space), max_bytes
        self.frames: list[bytes] = []
        self.n_added = self.n_bytes = 0

    def add(self, observations: Any, actions: np.ndarray) -> None:
        steps = Steps(observations, actions, np.zeros(len(actions)))
        for frame in self.codec.pack_rows(steps, range(len(actions))):
            self.n_added += 1
            is_sampling = self.n_added > len(self.frames) + 1
            if is_sampling and np.random.randint(self.n_added) >= len(self.frames):
                continue
            while self.frames and self.n_bytes + len(frame) > self.max_bytes:
                self._drop_one()
            self.frames.append(frame)
            self.n_bytes += len(frame)

    def _drop_one(self) -> None:
        index = np.random.randint(len(self.frames))
        self.n_bytes -= len(self.frames[index])
        self.frames[index] = self.frames[-1]
        self.frames.pop()

    def state_dict(self) -> dict[str, Any]:
        sizes = np.array(list(map(len, self.frames)), np.int64)
        return {"content": np.frombuffer(b"".join(self.frames), np.uint8), "sizes": sizes, "n_added": self.n_added}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        content, ends = state["content"].tobytes(), np.cumsum(state["sizes"]).tolist()
        self.frames = [content[start:end] for start, end in zip([0, *ends], ends)]
        self.n_added, self.n_bytes = state["n_added"], len(content)


class AggregatedDataset:
    """The demonstrations followed by the labelled states. Cloning reads it as it reads `Demonstrations`."""

    def __init__(self, demonstrations: Demonstrations, labels: LabelBuffer) -> None:
        self.demonstrations, self.labels = demonstrations, labels

    def __len__(self) -> int:
        return len(self.demonstrations) + len(self.labels.frames)

    def read(self, indices: Iterable[int]) -> Steps:
        rows, n_demonstrated = np.fromiter(indices, int), len(self.demonstrations)
        is_label = rows >= n_demonstrated
        first = self.demonstrations.read(rows[~is_label])
        second = self.labels.codec.unpack([self.labels.frames[row] for row in rows[is_label] - n_demonstrated])
        order = np.argsort(np.argsort(is_label, kind="stable"))

        def joined(demonstrated: np.ndarray, labelled: np.ndarray) -> np.ndarray:
            return np.concatenate([demonstrated, labelled], dtype=labelled.dtype)[order]

        parts = as_parts(first.observations)
        observations = {key: joined(parts[key], part) for key, part in as_parts(second.observations).items()}
        return Steps(from_parts(observations), *map(joined, first[1:], second[1:]))
