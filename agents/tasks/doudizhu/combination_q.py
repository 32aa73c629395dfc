"""Dou Dizhu's policy for `combination_q`."""

from typing import Any

import numpy as np
import torch as th
from torch import Tensor

from ....envs.doudizhu.moves import CODE_RANKS, N_MOVES, N_RANKS, PASS, Category, all_moves
from ....envs.doudizhu.observations import LEGAL_KEY, MOST_CARDS
from ....envs.doudizhu.partitions import list_partitions, priority
from ....envs.doudizhu.rules import GUARDS, NO_MOVE
from ...algorithms.combination_q.policy import CombinationQPolicy, Partitions
from ...algorithms.dmc.policy import Observations
from ...common.choices import LegalActions
from .dmc import CardsDMCPolicy
from .networks import concatenate, for_all_actions, players_to_move, table_keys, table_size

MOST_SAMPLES = 1000
MOST_CARDLESS = 4  # of the legal actions: the pass and three bids


class CardsCombinationQPolicy(CombinationQPolicy, CardsDMCPolicy):
    """A group is a move, and the pass and the bids belong to every partition.

    :param n_samples: the partitions that are sampled for a hand. Each legal move adds one that contains it.
    """

    features: Tensor
    sizes: Tensor
    packed: Tensor
    card_values: Tensor

    def __init__(self, *args: Any, n_samples: int = 4, **kwargs: Any) -> None:
        if type(n_samples) is not int or not 0 < n_samples <= MOST_SAMPLES:
            raise ValueError(f"n_samples is {n_samples}. Give a whole number from 1 to {MOST_SAMPLES:,}.")
        self.n_samples = n_samples
        super().__init__(*args, **kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"n_samples": self.n_samples}

    def build(self) -> None:
        super().build()
        moves = all_moves()
        categories, ranks = (
            np.eye(n, dtype=np.int8)[moves.paths[:, i]] for i, n in enumerate((len(Category), N_RANKS))
        )
        tables = {
            "features": for_all_actions(np.hstack([moves.codes, categories, ranks]), self.has_bidding),
            "sizes": moves.cards.sum(axis=1, dtype=np.int64),
            "packed": for_all_actions(moves.packed, self.has_bidding),
            "card_values": 16 ** CODE_RANKS.astype(np.int64),  # what each bit of a hand's code adds to the packed hand
        }
        for name, array in tables.items():
            self.register_buffer(name, th.tensor(array), persistent=False)
        self.build_head(table_size(self.has_bidding), self.features.shape[1])
        if not any(getattr(table, "reads_history", True) for table in self.tables):
            self.unused_keys = ("history",)

    def state_features(self, observations: Observations) -> Tensor:
        return concatenate(observations, table_keys(self.has_bidding))

    def group_features(self, actions: Tensor) -> Tensor:
        return self.features.index_select(0, actions).float()

    def players(self, observations: Observations) -> Tensor:
        return players_to_move(observations)

    def partitions(self, observations: Observations) -> Partitions:
        # ONNX Runtime's sums of integers are exact only up to 53 bits, and a packed hand has 57.
        low, high = (observations["hand"].long() * self.card_values).chunk(2, dim=1)
        hands, legal = low.sum(dim=1) + high.sum(dim=1), observations[LEGAL_KEY]
        if th.compiler.is_exporting():
            return self.partitions_in_torch(hands, legal.long())
        sizes, packed, lists = (tensor.cpu().numpy() for tensor in (self.sizes, hands, legal.short().contiguous()))
        found = list_partitions(all_moves(), sizes, packed, lists, self.n_samples)
        return Partitions(*(th.as_tensor(array, device=self.device) for array in found))

    def partitions_in_torch(self, hands: Tensor, legal: Tensor) -> Partitions:
        """`list_partitions` for an ONNX graph. It is far slower, keeps duplicates, and may pad between groups."""
        samples = th.arange(self.n_samples, device=self.device)
        # Each partition starts with a legal action, or in a row's first `n_samples` with PASS, which takes no card.
        starts = LegalActions.from_lists(th.cat([legal[:, :1] * 0 + samples * 0 + PASS, legal], dim=1))
        leads = LegalActions.from_mask(_holds(hands[:, None], self.packed[:N_MOVES]))
        moves = leads.table(leads.actions, PASS)[starts.rows][:, None]  # (n, 1, leads)
        cards, sizes = self.packed[moves], self.sizes[moves]
        rest = (hands[starts.rows] - self.packed[starts.actions])[:, None].expand(-1, self.n_samples)
        taken = []
        for step in range(MOST_CARDS):
            priorities = priority.py_func(moves, sizes, samples[:, None], step).double()  # type: ignore[attr-defined]
            best = th.where(_holds(rest[..., None], cards) & (moves != PASS), priorities, -1.0).argmax(dim=2)
            taken.append(moves[:, 0].gather(1, best))  # of an empty hand, that is the first lead: PASS
            rest = rest - self.packed[taken[-1]]
        groups = th.stack(taken, dim=2)
        shortest = (groups != PASS).float().sum(dim=2).argmin(dim=1)
        kept = th.where(starts.columns < self.n_samples, starts.columns, shortest)
        groups = groups.gather(1, kept[:, None, None].expand(-1, 1, MOST_CARDS))[:, 0]
        groups, first_legal = th.cat([starts.actions[:, None], groups], dim=1), legal[starts.rows, :MOST_CARDLESS]
        cardless = th.where(self.packed[first_legal.clamp(min=0)] == 0, first_legal, NO_MOVE)
        return Partitions(starts.rows, th.cat([th.where(self.packed[groups] > 0, groups, NO_MOVE), cardless], dim=1))


def _holds(hands: Tensor, cards: Tensor) -> Tensor:
    """Whether packed hands hold packed cards, as in `rules.list_legal`."""
    return (hands + GUARDS - cards) & GUARDS == GUARDS
