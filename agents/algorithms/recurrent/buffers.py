"""sb3-contrib's recurrent buffers, dealt out in chunks of one length and with no padding."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch as th
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RecurrentRolloutBufferSamples, RNNStates

from ...common.spaces import as_parts, from_parts


class ChunkBuffer(RecurrentRolloutBuffer):
    """A chunk is `chunk_length` steps of one environment, with the states that the policy had before the first."""

    chunk_length: int
    action_masks: np.ndarray | None = None  # (n_steps, n_envs, flags), where they come beside the observations
    give_masks: Callable[[np.ndarray], None]  # hands them to the policy: sb3-contrib's minibatch has no place for them

    def get(self, batch_size: int | None = None) -> Iterator[Any]:  # type: ignore[override]
        """One epoch, in minibatches of whole chunks that are as even as can be."""
        n_chunks = self.buffer_size // self.chunk_length * self.n_envs
        most = max(batch_size // self.chunk_length, 1) if batch_size else n_chunks
        for chunks in np.array_split(np.random.permutation(n_chunks), math.ceil(n_chunks / most)):
            yield self._samples(chunks // self.n_envs * self.chunk_length, chunks % self.n_envs)

    def _samples(self, firsts: np.ndarray, envs: np.ndarray) -> RecurrentRolloutBufferSamples:
        rows = (firsts[:, None] + np.arange(self.chunk_length)).ravel(), envs.repeat(self.chunk_length)
        if self.action_masks is not None:
            self.give_masks(self.action_masks[rows])

        def steps(array: np.ndarray) -> th.Tensor:
            return self.to_torch(array[rows], copy=False)

        def states(*arrays: np.ndarray) -> tuple[th.Tensor, ...]:
            return tuple(self.to_torch(array[firsts, :, envs]).transpose(0, 1).contiguous() for array in arrays)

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
    give_masks: Callable[[np.ndarray], None]
    get, _samples = ChunkBuffer.get, ChunkBuffer._samples  # type: ignore[assignment]
