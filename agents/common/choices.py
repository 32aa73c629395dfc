"""Scoring the few legal actions out of very many, with no work for the illegal ones.

While torch exports a graph, nothing here branches on a tensor's values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch as th
from torch import Tensor, nn

from ..networks import mlp


class LegalActions(NamedTuple):
    """The legal actions of a batch, as one flat list. `rows`, `columns` and `actions` are (n_legal,)."""

    rows: Tensor  # the observation that each belongs to
    columns: Tensor  # its position among that observation's legal actions
    actions: Tensor
    counts: Tensor  # (batch,) the number of legal actions of each observation

    @classmethod
    def from_mask(cls, flags: Tensor) -> "LegalActions":
        """`flags` is (batch, n_actions), and not zero where an action is legal."""
        rows, actions = flags.bool().nonzero(as_tuple=True)
        return cls.from_rows(rows, flags.shape[0])._replace(actions=actions)

    @classmethod
    def from_rows(cls, rows: Tensor, batch_size: int) -> "LegalActions":
        """`rows` is sorted, and has the observation of each choice. The actions number the choices from 0."""
        counts = rows.new_zeros(batch_size).scatter_add(0, rows, th.ones_like(rows))
        if not (th.compiler.is_exporting() or counts.all()):
            raise ValueError("An observation allows no action. Always allow one, such as waiting.")
        numbers = th.arange(rows.shape[0], device=rows.device)
        return cls(rows, numbers - (counts.cumsum(0) - counts)[rows], numbers, counts)

    @classmethod
    def from_lists(cls, lists: Tensor) -> "LegalActions":
        """Each row of `lists` has the indices of the legal actions, padded with -1."""
        used = lists if th.compiler.is_exporting() else lists[:, : int((lists.amax(dim=0) >= 0).sum())]
        places = cls.from_mask(used >= 0)
        return places._replace(actions=lists[places.rows, places.actions].long())

    def table(self, values: Tensor, padding: float) -> Tensor:
        """Scatter (n_legal,) values into a padded (batch, largest count) table."""
        empty = values.new_full((self.counts.shape[0], self.counts.max().item()), padding)  # type: ignore[arg-type]
        return empty.index_put((self.rows, self.columns), values)

    def action_at(self, columns: Tensor) -> Tensor:
        return self.actions[self.counts.cumsum(0) - self.counts + columns]


class Scorer(nn.Module):
    """An MLP on a state and a candidate action. The state's part of the first layer is computed once for all."""

    def __init__(self, state_size: int, candidate_size: int, widths: Sequence[int]) -> None:
        super().__init__()
        if not widths:
            raise ValueError("net_arch needs a hidden layer, in which a state and an action can meet.")
        self.states, self.candidates = nn.Linear(state_size, widths[0]), nn.Linear(candidate_size, widths[0], False)
        self.rest = nn.Sequential(*mlp(widths[0], widths[1:]), nn.Linear(widths[-1], 1))

    def forward(self, states: Tensor, rows: Tensor, candidates: Tensor) -> Tensor:
        """(len(candidates),) scores. `rows` says which state each candidate belongs to."""
        joined = th.addmm(self.states(states).index_select(0, rows), candidates, self.candidates.weight.T)
        return self.rest(joined.relu_()).squeeze(1)
