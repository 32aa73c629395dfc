"""Encoders for Dou Dizhu: of the state of the table, and of a move together with the hand that it leaves."""

from collections.abc import Sequence

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from ....envs.doudizhu.auction import FIRST_BID, HIGHEST_BID
from ....envs.doudizhu.moves import CODE_LEVELS, CODE_RANKS, CODE_SIZE, N_RANKS, Category, all_moves
from ....envs.doudizhu.observations import AUCTION_SHAPES, SHAPES, SIDE_KEY, observation_space
from ....envs.doudizhu.rules import N_SEATS
from ...common.lstm_step import lstm_step
from ...networks import mlp

N_SIZES = 4  # flags for whether a hand has at most 0, 1, 2 and 3 cards
TABLE_KEYS = ("hand", "unseen", "to_beat", "played", "last_moves", "hand_sizes", "bombs", "seat")


def has_bidding(space: spaces.Space) -> bool:
    return "bids" in getattr(space, "spaces", ())


def table_keys(bidding: bool) -> tuple[str, ...]:
    """The parts of the observation that describe the table."""
    return (*TABLE_KEYS, *AUCTION_SHAPES) if bidding else TABLE_KEYS


def table_size(bidding: bool) -> int:
    return sum(int(np.prod((SHAPES | AUCTION_SHAPES)[key])) for key in table_keys(bidding))


def for_all_actions(table: np.ndarray, bidding: bool) -> np.ndarray:
    """A table with a row for each move, and with bidding also a row of zeros for each bid."""
    return np.concatenate([table, np.zeros_like(table[:HIGHEST_BID])]) if bidding else table


def players_to_move(observations: dict[str, Tensor]) -> Tensor:
    """(batch,) numbers from 0 to 2 that stay the same for a whole deal, which a seat does not if there is bidding."""
    return observations[SIDE_KEY][:, 0].long() if "bids" in observations else observations["seat"].float().argmax(dim=1)


def concatenate(observations: dict[str, Tensor], keys: Sequence[str]) -> Tensor:
    return th.cat([observations[key].flatten(1) for key in keys], dim=1).float()


def without_other_hands(observations: dict[str, Tensor]) -> dict[str, Tensor]:
    """The observations with the hidden cards zeroed, so that no actor's extractor can read them."""
    return observations | {"other_hands": th.zeros_like(observations["other_hands"])}


class TableExtractor(BaseFeaturesExtractor):
    """An MLP on the table. A `history_width` above 0 adds an LSTM over the last five rounds, as in DouZero."""

    def __init__(self, space: spaces.Space, widths: Sequence[int] = (256,), history_width: int = 0) -> None:
        bidding = has_bidding(space)
        if space != observation_space(bidding):
            raise ValueError("Dou Dizhu's networks take single frames of --env doudizhu.")
        n_inputs = table_size(bidding) + history_width
        super().__init__(space, (n_inputs, *widths)[-1])
        self.keys, self.reads_history = table_keys(bidding), history_width > 0
        self.history = nn.LSTM(N_SEATS * CODE_SIZE, history_width, batch_first=True) if history_width else None
        self.layers = mlp(n_inputs, widths)

    def forward(self, observations: dict[str, Tensor]) -> Tensor:
        table = concatenate(observations, self.keys)
        if self.history is not None:
            rounds = observations["history"].flatten(1).unflatten(1, (-1, self.history.input_size)).float()
            table = th.cat([table, _last_output(self.history, rounds)], dim=1)
        return self.layers(table)


def _last_output(lstm: nn.LSTM, sequences: Tensor) -> Tensor:
    if not th.compiler.is_exporting():
        return lstm(sequences)[0][:, -1]
    hidden = cell = sequences.new_zeros(sequences.shape[0], 1, lstm.hidden_size)
    for inputs in sequences.unbind(dim=1):
        _, hidden, cell = lstm_step(lstm, inputs, hidden, cell)
    return hidden[:, 0]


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


class ActionFeatures(CardFeatures):
    """The `CardFeatures` of each action. With bidding, three more flags say whether it bids at least 1, 2 and 3."""

    def __init__(self, bidding: bool) -> None:
        super().__init__(for_all_actions(all_moves().cards, bidding))
        self.n_bids = HIGHEST_BID if bidding else 0
        self.size = CardFeatures.size + self.n_bids

    def forward(self, hands: Tensor, rows: Tensor, sets: Tensor) -> Tensor:
        features = super().forward(hands, rows, sets)
        if not self.n_bids:
            return features
        return th.cat([features, (sets[:, None] >= FIRST_BID + th.arange(self.n_bids, device=sets.device)).float()], 1)
