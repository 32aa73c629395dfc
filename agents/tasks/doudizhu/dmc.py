"""Dou Dizhu's policy for `dmc`."""

from typing import Any

import torch as th
from torch import Tensor, nn

from ....envs.doudizhu.auction import HIGHEST_BID
from ....envs.doudizhu.observations import LEGAL_KEY
from ....envs.doudizhu.rules import N_SEATS
from ...algorithms.dmc.policy import DMCPolicy, Observations
from ...common.choices import LegalActions, Scorer
from .networks import ActionFeatures, TableExtractor, has_bidding, without_other_hands


class CardsDMCPolicy(DMCPolicy):
    """One network values both the moves and, with bidding, the bids.

    :param per_seat: each seat has its own network, as in DouZero. A shared one gets three times the data.
    :param bid_epsilon: the least probability of a random bid while exploring. A player bids only once in a deal, so
        the rate that suits the moves would leave the values of the other bids untested.
    """

    def __init__(self, *args: Any, per_seat: bool = False, bid_epsilon: float = 0.2, **kwargs: Any) -> None:
        if not 0 <= bid_epsilon <= 1:
            raise ValueError(f"bid_epsilon is {bid_epsilon}. Give a probability, from 0 to 1.")
        self.per_seat, self.bid_epsilon = per_seat, bid_epsilon
        defaults: dict[str, Any] = {"features_extractor_class": TableExtractor, "mask_key": LEGAL_KEY}
        super().__init__(*args, **defaults | kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"per_seat": self.per_seat, "bid_epsilon": self.bid_epsilon}

    def build(self) -> None:
        self.has_bidding = has_bidding(self.observation_space)
        self.moves = ActionFeatures(self.has_bidding)
        tables = [self.make_features_extractor() for _ in range(N_SEATS if self.per_seat else 1)]
        self.tables = nn.ModuleList(tables)
        self.scorers = nn.ModuleList(Scorer(table.features_dim, self.moves.size, self.net_arch) for table in tables)

    def choices(self, observations: Observations) -> LegalActions:
        return LegalActions.from_lists(observations[LEGAL_KEY])

    def exploration_rates(self, observations: Observations, epsilon: float) -> Tensor | float:
        if not self.has_bidding:
            return epsilon
        return th.where(observations["stake"][:, 0] != 0, max(self.bid_epsilon, epsilon), epsilon)

    def value_scales(self, observations: Observations) -> Tensor | float:
        """The points that the seat stands to win, so that a move has the same value at every stake. A bid's is 3."""
        if not self.has_bidding:
            return 1.0
        stakes = observations["stake"].argmax(dim=1)
        return th.where(stakes == 0, HIGHEST_BID, stakes * (1 + observations["seat"][:, 0])).float()

    def q_values(self, observations: Observations, rows: Tensor, actions: Tensor) -> Tensor:
        moves = self.moves(observations["hand"], rows, actions)
        if not self.per_seat:
            return self.scorers[0](self.tables[0](without_other_hands(observations)), rows, moves)
        if th.compiler.is_exporting():  # a graph cannot skip the networks of the other seats
            seen, networks = without_other_hands(observations), zip(self.tables, self.scorers)
            by_seat = th.stack([scorer(table(seen), rows, moves) for table, scorer in networks], dim=1)
            return (by_seat * observations["seat"].float()[rows]).sum(dim=1)
        values = th.zeros(len(rows), device=self.device)
        for table, scorer, is_seat in zip(self.tables, self.scorers, observations["seat"].T != 0):
            if (selected := is_seat[rows]).any():
                states = table({key: part[is_seat] for key, part in without_other_hands(observations).items()})
                values[selected] = scorer(states, (is_seat.cumsum(0) - 1)[rows[selected]], moves[selected])
        return values
