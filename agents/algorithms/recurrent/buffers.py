"""sb3-contrib's recurrent buffers, with minibatches of equally long chunks and so no padding."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RecurrentRolloutBufferSamples, RNNStates

from ...common.spaces import as_parts, from_parts


class ChunkBuffer(RecurrentRolloutBuffer):
    """A chunk is `chunk_length` steps of one environment, with the LSTM states from before its first step."""

    chunk_length: int
    action_masks: np.ndarray | None = None  # (n_steps, n_envs, flags), if they are not in the observations
    set_masks: Callable[[np.ndarray], None]  # the policy's: sb3-contrib's minibatch has no field for masks

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        """One epoch, in minibatches of whole chunks and of nearly equal sizes."""
        n_chunks = self.buffer_size // self.chunk_length * self.n_envs
        chunks_per_batch = max(batch_size // self.chunk_length, 1) if batch_size else n_chunks
        for chunks in np.array_split(np.random.permutation(n_chunks), math.ceil(n_chunks / chunks_per_batch)):
            yield self._samples(chunks // self.n_envs * self.chunk_length, chunks % self.n_envs)

    def _samples(self, first_steps: np.ndarray, envs: np.ndarray) -> RecurrentRolloutBufferSamples:
        rows = (first_steps[:, None] + np.arange(self.chunk_length)).ravel(), envs.repeat(self.chunk_length)
        if self.action_masks is not None:
            self.set_masks(self.action_masks[rows])

        def steps(array: np.ndarray) -> th.Tensor:
            return self.to_torch(array[rows], copy=False)

        def states(*arrays: np.ndarray) -> tuple[th.Tensor, ...]:
            return tuple(self.to_torch(array[first_steps, :, envs]).transpose(0, 1).contiguous() for array in arrays)

        return RecurrentRolloutBufferSamples(
            observations=from_parts({key: steps(part) for key, part in as_parts(self.observations).items()}),
            actions=steps(self.actions).float(),
            old_values=steps(self.values),
            old_log_prob=steps(self.log_probs),
            advantages=steps(self.advantages),
            returns=steps(self.returns),
            lstm_states=RNNStates(
                states(self.hidden_states_pi, self.cell_states_pi), states(self.hidden_states_vf, self.cell_states_vf)
            ),
            episode_starts=steps(self.episode_starts),
            mask=th.ones(len(rows[0]), device=self.device),
        )


class ChunkDictBuffer(RecurrentDictRolloutBuffer):
    chunk_length: int
    action_masks: np.ndarray | None = None
    set_masks: Callable[[np.ndarray], None]
    get, _samples = ChunkBuffer.get, ChunkBuffer._samples  # type: ignore[assignment]
