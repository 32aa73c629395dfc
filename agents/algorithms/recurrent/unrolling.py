"""An LSTM over chunks in which episodes may start, in one fused call."""

import torch as th
from torch import Tensor, nn


def unroll(lstm: nn.LSTM, inputs: Tensor, states: tuple[Tensor, ...], episode_starts: Tensor) -> Tensor:
    """The LSTM's outputs, with its state cleared at the start of each episode.

    Each episode becomes a sequence of its own, which avoids a Python loop. The padding is removed from the result.

    :param inputs: (chunks * length, size), one chunk after another, as is the result.
    :param states: each (layers, chunks, hidden), from before each chunk's first step.
    :param episode_starts: (chunks * length,).
    """
    first_rows, sequence, initial = _segments(states, episode_starts)
    return _run_padded(
        lstm, inputs, sequence, th.arange(len(inputs), device=inputs.device) - first_rows[sequence], initial
    )


def _segments(states: tuple[Tensor, ...], episode_starts: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
    """Split at chunk and episode starts. Returns each segment's first row, each row's segment, and initial states."""
    rows, is_new = th.arange(len(episode_starts), device=episode_starts.device), episode_starts > 0
    length = len(rows) // states[0].shape[1]
    is_first = is_new | (rows % length == 0)
    first_rows = rows[is_first]
    initial = tuple(state[:, first_rows // length] * ~is_new[first_rows, None] for state in states)
    return first_rows, is_first.cumsum(dim=0) - 1, initial


def _run_padded(lstm: nn.LSTM, inputs: Tensor, sequence: Tensor, time: Tensor, initial: tuple[Tensor, ...]) -> Tensor:
    shape = (int(time.max()) + 1, initial[0].shape[1])
    places = time * shape[1] + sequence
    padded = inputs.new_zeros(shape[0] * shape[1], inputs.shape[1]).index_copy(0, places, inputs)
    return lstm(padded.unflatten(0, shape), initial)[0].flatten(0, 1).index_select(0, places)


class PerSeatLSTM(nn.Module):
    """One LSTM layer with a state for each seat, so that a policy that plays two seats leaks nothing between them.

    States are (seats, batch, hidden): sb3-contrib takes the seats for layers.
    """

    def __init__(self, lstm: nn.LSTM, n_seats: int) -> None:
        super().__init__()
        if lstm.num_layers != 1:
            raise ValueError("a memory for each seat has one LSTM layer. Leave n_lstm_layers at 1.")
        self.lstm, self.num_layers, self.hidden_size = lstm, n_seats, lstm.hidden_size

    def step(
        self, inputs: Tensor, seats: Tensor, states: tuple[Tensor, ...], episode_starts: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        places = seats, th.arange(len(seats), device=seats.device)
        states = tuple(state * (episode_starts == 0)[:, None] for state in states)
        outputs, after = self.lstm(inputs[None], tuple(state[places][None] for state in states))
        return outputs[0], tuple(state.index_put(places, own[0]) for state, own in zip(states, after))

    def unroll(self, inputs: Tensor, seats: Tensor, states: tuple[Tensor, ...], episode_starts: Tensor) -> Tensor:
        """Like the function `unroll`, but each seat's steps within a segment form a sequence of their own."""
        first_rows, segment, initial = _segments(states, episode_starts)
        keys, sequence = (segment * self.num_layers + seats).unique(return_inverse=True)
        turns = nn.functional.one_hot(seats, self.num_layers)
        earlier = turns.cumsum(dim=0) - turns
        time = (earlier - earlier[first_rows[segment]]).gather(1, seats[:, None]).flatten()
        own = tuple(state[keys % self.num_layers, keys // self.num_layers][None] for state in initial)
        return _run_padded(self.lstm, inputs, sequence, time, own)
