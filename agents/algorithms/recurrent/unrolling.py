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
    firsts, sequence, before = _stretches(states, episode_starts)
    return _run(lstm, inputs, sequence, th.arange(len(inputs), device=inputs.device) - firsts[sequence], before)


def _stretches(states: tuple[Tensor, ...], episode_starts: Tensor) -> tuple[Tensor, Tensor, tuple[Tensor, ...]]:
    """A stretch lies in one chunk and one episode. Returns their first rows, each row's, and their first states."""
    rows, is_new = th.arange(len(episode_starts), device=episode_starts.device), episode_starts > 0
    length = len(rows) // states[0].shape[1]
    is_first = is_new | (rows % length == 0)
    firsts = rows[is_first]
    before = tuple(state[:, firsts // length] * ~is_new[firsts, None] for state in states)
    return firsts, is_first.cumsum(dim=0) - 1, before


def _run(lstm: nn.LSTM, inputs: Tensor, sequence: Tensor, time: Tensor, before: tuple[Tensor, ...]) -> Tensor:
    shape = (int(time.max()) + 1, before[0].shape[1])
    places = time * shape[1] + sequence
    padded = inputs.new_zeros(shape[0] * shape[1], inputs.shape[1]).index_copy(0, places, inputs)
    return lstm(padded.unflatten(0, shape), before)[0].flatten(0, 1).index_select(0, places)


class SeatMemories(nn.Module):
    """One LSTM layer with a state for each seat. A policy that plays two seats cannot tell one what the other saw.

    States are (seats, batch, hidden): to sb3-contrib, the seats are layers.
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
        """As the function, where each seat's steps in a stretch are a sequence."""
        firsts, stretch, before = _stretches(states, episode_starts)
        keys, sequence = (stretch * self.num_layers + seats).unique(return_inverse=True)
        turns = nn.functional.one_hot(seats, self.num_layers)
        earlier = turns.cumsum(dim=0) - turns
        time = (earlier - earlier[firsts[stretch]]).gather(1, seats[:, None]).flatten()
        own = tuple(state[keys % self.num_layers, keys // self.num_layers][None] for state in before)
        return _run(self.lstm, inputs, sequence, time, own)
