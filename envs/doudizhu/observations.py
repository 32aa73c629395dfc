"""The observation of the seat to move: DouZero's features, in the same shape for all three seats."""

from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from ..common.compiling import compiled
from .auction import HIGHEST_BID, N_ACTIONS, SILENT, Auctions
from .moves import CODE_SIZE, DECK, N_MOVES, Moves
from .rules import MAX_LEGAL, N_SEATS, NO_MOVE, Games

LEGAL_KEY, SIDE_KEY = "legal_moves", "side"
SIDES = ("landlord", "peasants")
RECENT_MOVES, MOST_CARDS, MOST_BOMBS = 15, 20, 14


class View(NamedTuple):
    """The observation's arrays. Cards are thermometer codes. Of the two other seats, the next to move comes first."""

    hand: np.ndarray
    unseen: np.ndarray  # the other two hands together
    to_beat: np.ndarray
    played: np.ndarray  # by each other seat
    last_moves: np.ndarray  # of each other seat
    hand_sizes: np.ndarray  # of each other seat, one-hot from 1
    bombs: np.ndarray  # played so far, one-hot from 0
    seat: np.ndarray  # one-hot
    history: np.ndarray  # the last 15 moves, the newest last
    side: np.ndarray  # 0 for the landlord, 1 for a peasant; with bidding, the player's number
    legal_moves: np.ndarray  # the legal actions, padded with -1
    other_hands: np.ndarray  # all zero, unless `env.open_hands` shows them to a critic


class AuctionView(NamedTuple):
    """The arrays that bidding adds to the observation."""

    bids: np.ndarray  # of this seat and then the other two, one-hot from 0 for a pass; all zero if it has not spoken
    stake: np.ndarray  # the winning bid, one-hot from 0, which means that the auction is still open


AUCTION_SHAPES = {"bids": (N_SEATS, HIGHEST_BID + 1), "stake": (HIGHEST_BID + 1,)}
SHAPES = {
    **dict.fromkeys(("hand", "unseen", "to_beat"), (CODE_SIZE,)),
    **dict.fromkeys(("played", "last_moves", "other_hands"), (2, CODE_SIZE)),
    "hand_sizes": (2, MOST_CARDS),
    "bombs": (MOST_BOMBS + 1,),
    "seat": (N_SEATS,),
    "history": (RECENT_MOVES, CODE_SIZE),
    SIDE_KEY: (1,),
}


def action_space(bidding: bool = False) -> spaces.Discrete:
    return spaces.Discrete(N_ACTIONS if bidding else N_MOVES)


def observation_space(bidding: bool = False) -> spaces.Dict:
    shapes = SHAPES | AUCTION_SHAPES if bidding else SHAPES
    parts: dict[str, spaces.Space] = {key: spaces.Box(0, 1, shape, np.int8) for key, shape in shapes.items()}
    parts[SIDE_KEY] = spaces.Box(0, N_SEATS - 1 if bidding else 1, SHAPES[SIDE_KEY], np.int8)
    parts[LEGAL_KEY] = spaces.Box(NO_MOVE, int(action_space(bidding).n) - 1, (MAX_LEGAL,), np.int16)
    return spaces.Dict(parts)


@compiled
def _encode(cards: np.ndarray, code: np.ndarray) -> None:
    for rank in range(13):
        for level in range(4):
            code[4 * rank + level] = cards[rank] > level
    code[52], code[53] = cards[13], cards[14]


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    """Copy by a loop, because numba's slice assignment is several times slower."""
    for index in range(len(target)):
        target[index] = source[index]


@compiled
def observe(games: Games, moves: Moves, indices: np.ndarray, view: View, open_hands: bool) -> None:
    n_seats, n_recent = games.hands.shape[1], view.history.shape[1]
    unseen = np.zeros(games.hands.shape[2], np.int8)
    for game in indices:
        turn, hands = games.turns[game], games.hands[game]
        seat = turn % n_seats
        view.hand_sizes[game], view.bombs[game], view.seat[game], unseen[:] = 0, 0, 0, 0
        view.bombs[game, games.bombs[game]], view.seat[game, seat], view.side[game, 0] = 1, 1, seat > 0
        for age in range(n_recent):
            move = games.history[game, turn - 1 - age] if age < turn else 0
            _copy(moves.codes[move], view.history[game, n_recent - 1 - age])
        for index in range(n_seats - 1):
            other, size = (seat + 1 + index) % n_seats, 0
            for rank in range(len(unseen)):
                unseen[rank] += hands[other, rank]
                size += hands[other, rank]
            if size:
                view.hand_sizes[game, index, size - 1] = 1
            _encode(games.played[game, other], view.played[game, index])
            _copy(view.history[game, n_recent - 2 + index], view.last_moves[game, index])
            if open_hands:
                _encode(hands[other], view.other_hands[game, index])
        _encode(hands[seat], view.hand[game])
        _encode(unseen, view.unseen[game])
        _copy(moves.codes[games.to_beat[game]], view.to_beat[game])
        _copy(games.legal[game], view.legal_moves[game])


@compiled
def observe_auction(games: Games, auctions: Auctions, indices: np.ndarray, view: View, added: AuctionView) -> None:
    """Complete what `observe` has written, for a game with bidding."""
    for game in indices:
        seat = games.turns[game] % N_SEATS
        view.side[game, 0] = (auctions.first_players[game] + seat) % N_SEATS
        added.bids[game], added.stake[game] = 0, 0
        added.stake[game, auctions.stakes[game]] = 1
        for index in range(N_SEATS):
            bid = auctions.bids[game, (seat + index) % N_SEATS]
            if bid != SILENT:
                added.bids[game, index, bid] = 1
        if auctions.stakes[game] == 0:  # the other two hands alone would give the three extra cards away
            _encode(DECK - games.hands[game, seat], view.unseen[game])
