"""Dou Dizhu's policy for `dmc`."""

from typing import Any

import torch as th
from torch import Tensor, nn

from ....envs.doudizhu.moves import all_moves
from ....envs.doudizhu.observations import LEGAL_KEY
from ....envs.doudizhu.rules import N_SEATS
from ...algorithms.dmc.policy import DMCPolicy, Observations
from ...common.choices import LegalActions, Scorer
from .networks import CardFeatures, TableExtractor, without_other_hands


class CardsDMCPolicy(DMCPolicy):
    """With `per_seat`, each seat has its own network, as in DouZero. A shared one gets three times the data."""

    def __init__(self, *args: Any, per_seat: bool = False, **kwargs: Any) -> None:
        self.per_seat = per_seat
        defaults: dict[str, Any] = {"features_extractor_class": TableExtractor, "mask_key": LEGAL_KEY}
        super().__init__(*args, **defaults | kwargs)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"per_seat": self.per_seat}

    def build(self) -> None:
        self.moves = CardFeatures(all_moves().cards)
        tables = [self.make_features_extractor() for _ in range(N_SEATS if self.per_seat else 1)]
        self.tables = nn.ModuleList(tables)
        self.scorers = nn.ModuleList(Scorer(table.features_dim, self.moves.size, self.net_arch) for table in tables)

    def choices(self, observations: Observations) -> LegalActions:
        return LegalActions.from_lists(observations[LEGAL_KEY])

    def q_values(self, observations: Observations, rows: Tensor, actions: Tensor) -> Tensor:
        moves = self.moves(observations["hand"], rows, actions)
        if not self.per_seat:
            return self.scorers[0](self.tables[0](without_other_hands(observations)), rows, moves)
        values = th.zeros(len(rows), device=self.device)
        for table, scorer, is_seat in zip(self.tables, self.scorers, observations["seat"].T != 0):
            if (selected := is_seat[rows]).any():
                states = table({key: part[is_seat] for key, part in without_other_hands(observations).items()})
                values[selected] = scorer(states, (is_seat.cumsum(0) - 1)[rows[selected]], moves[selected])
        return values
