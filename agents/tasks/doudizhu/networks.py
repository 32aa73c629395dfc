"""Encoders for Dou Dizhu: of the state of the table, and of a move together with the hand that it leaves."""

from collections.abc import Sequence

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from ....envs.doudizhu.moves import CODE_LEVELS, CODE_RANKS, CODE_SIZE, N_RANKS, Category, all_moves
from ....envs.doudizhu.observations import SHAPES, observation_space
from ....envs.doudizhu.rules import N_SEATS
from ...networks import mlp

N_SIZES = 4  # flags for whether a hand has at most 0, 1, 2 and 3 cards
TABLE_KEYS = ("hand", "unseen", "to_beat", "played", "last_moves", "hand_sizes", "bombs", "seat")
TABLE_SIZE = sum(int(np.prod(SHAPES[key])) for key in TABLE_KEYS)


def concatenate(observations: dict[str, Tensor], keys: Sequence[str]) -> Tensor:
    return th.cat([observations[key].flatten(1) for key in keys], dim=1).float()


def without_other_hands(observations: dict[str, Tensor]) -> dict[str, Tensor]:
    """The observations with the hidden cards zeroed, so that no actor's extractor can read them."""
    return observations | {"other_hands": th.zeros_like(observations["other_hands"])}


class TableExtractor(BaseFeaturesExtractor):
    """An MLP on the table. A `history_width` above 0 adds an LSTM over the last five rounds, as in DouZero."""

    def __init__(self, space: spaces.Space, widths: Sequence[int] = (256,), history_width: int = 0) -> None:
        if space != observation_space():
            raise ValueError("Dou Dizhu's networks take single frames of --env doudizhu.")
        super().__init__(space, (TABLE_SIZE + history_width, *widths)[-1])
        self.history = nn.LSTM(N_SEATS * CODE_SIZE, history_width, batch_first=True) if history_width else None
        self.layers = mlp(TABLE_SIZE + history_width, widths)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        table = concatenate(observations, TABLE_KEYS)
        if self.history is not None:
            rounds = observations["history"].reshape(len(table), -1, self.history.input_size).float()
            table = th.cat([table, self.history(rounds)[0][:, -1]], dim=1)
        return self.layers(table)


def _shortest_chains() -> np.ndarray:
    """The codes of the straights of five and of the chains of three pairs: (18, 54)."""
    shapes = ((Category.STRAIGHT, 5), (Category.CHAIN_OF_PAIRS, 3))
    moves = all_moves()
    return np.concatenate([moves.codes[(moves.paths[:, [0, 2]] == shape).all(axis=1)] for shape in shapes])


class CardFeatures(nn.Module):
    """Features of playing one of a fixed list of card sets, each (15,): its code, and features of the remaining hand.

    Those are the hand's code, the chains still in it, the singles, pairs and trios that are in no chain, and its size.
    A network could derive them from the hand and the set, but would take long to learn that.
    """

    size = 2 * CODE_SIZE + 18 + CODE_SIZE + N_SIZES
    heights: Tensor
    ranks: Tensor
    levels: Tensor
    chains: Tensor

    def __init__(self, cards: np.ndarray) -> None:
        super().__init__()
        tables = {
            "heights": cards[:, CODE_RANKS],
            "ranks": np.eye(N_RANKS, dtype=np.float32)[CODE_RANKS][:, CODE_RANKS],
            "levels": CODE_LEVELS,
            "chains": _shortest_chains().astype(np.float32),
        }
        for name, array in tables.items():
            self.register_buffer(name, th.tensor(array), persistent=False)

    def forward(self, hands: Tensor, rows: Tensor, sets: Tensor) -> Tensor:
        """The (len(sets), size) features. `rows` says from which of the (batch, 54) hands each set is played."""
        held, taken = (hands.float() @ self.ranks).to(th.int8), self.heights.index_select(0, sets)
        heights = held.index_select(0, rows) - taken - self.levels
        left = heights.clamp(0, 1).float()
        chains = (left @ self.chains.T - (self.chains.sum(dim=1) - 1)).clamp_(min=0)
        lone = ((heights == 1).float() - chains @ self.chains).clamp_(min=0)
        sizes = (left.sum(dim=1, keepdim=True) - th.arange(N_SIZES, device=left.device)).clamp_(0, 1)
        return th.cat([(taken - self.levels).clamp(0, 1).float(), left, chains, lone, 1 - sizes], dim=1)
