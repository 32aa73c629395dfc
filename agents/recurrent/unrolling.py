"""An LSTM over chunks in which episodes may start, in one fused call."""

import torch as th
from torch import Tensor, nn


def unroll(lstm: nn.LSTM, inputs: Tensor, states: tuple[Tensor, ...], episode_starts: Tensor) -> Tensor:
    """The outputs, with the state cleared at each episode's start.

    Each start opens a sequence of its own, so no step is taken in Python. Only the LSTM sees the padding.

    :param inputs: (chunks * length, size), one chunk after another, as is the result.
    :param states: each (layers, chunks, hidden), before each chunk's first step.
    :param episode_starts: (chunks * length,).
    """
    rows, length = th.arange(len(inputs), device=inputs.device), len(inputs) // states[0].shape[1]
    is_new = episode_starts > 0
    is_first = is_new | (rows % length == 0)
    firsts, sequence = rows[is_first], is_first.cumsum(dim=0) - 1
    time = rows - firsts[sequence]
    shape, places = (int(time.max()) + 1, len(firsts)), time * len(firsts) + sequence
    padded = inputs.new_zeros(shape[0] * shape[1], inputs.shape[1]).index_copy(0, places, inputs)
    before = tuple(state[:, firsts // length] * ~is_new[firsts, None] for state in states)
    return lstm(padded.unflatten(0, shape), before)[0].flatten(0, 1).index_select(0, places)
