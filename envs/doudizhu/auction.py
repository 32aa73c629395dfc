"""The compiled auction for the landlord. Each player speaks once, and passes or raises the stake to 1, 2 or 3.

The auction is the first turns of `Games`, with seat 0 as the opener. At its end the seats are numbered anew, so that
the highest bidder has seat 0. A player's own number, 0 to 2, stays the same for the whole deal.
"""

from typing import NamedTuple

import numpy as np

from ..common.compiling import compiled
from .moves import BLACK_JOKER, N_MOVES, N_RANKS, PASS, RED_JOKER, TWO, Moves
from .rules import MAX_TURNS, N_SEATS, NO_MOVE, Games, begin

HIGHEST_BID = 3
FIRST_BID = N_MOVES  # the action that bids 1. The next two bid 2 and 3, and PASS passes.
N_ACTIONS = N_MOVES + HIGHEST_BID
SILENT = -1  # the bid of a seat that has not spoken
STRENGTHS = (5, 7, 9)  # that the rule player needs to bid 1, 2 and 3. An average hand has 6.6.


class Auctions(NamedTuple):
    bids: np.ndarray  # (n, 3) of each seat: SILENT, 0 for a pass, or 1 to 3
    stakes: np.ndarray  # (n,) the winning bid; 0 while nobody has won
    first_players: np.ndarray  # (n,) the player in seat 0. The others follow in order.

    @classmethod
    def empty(cls, n: int) -> "Auctions":
        return cls(np.full((n, N_SEATS), SILENT, np.int64), np.zeros(n, np.int64), np.zeros(n, np.int64))


@compiled
def open_auction(games: Games, auctions: Auctions, game: int) -> None:
    """Take the three extra cards of a new deal back from seat 0, and draw the player who opens."""
    for rank in range(N_RANKS):
        games.hands[game, 0, rank] -= games.kitty[game, rank]
    auctions.bids[game], auctions.stakes[game] = SILENT, 0
    auctions.first_players[game] = _luck(games, game, N_SEATS) % N_SEATS
    _update_legal(games, auctions, game)


@compiled
def _luck(games: Games, game: int, turn: int) -> int:
    """The auction takes a deal's random numbers from the end, since the play takes them from the start."""
    return games.luck[game, MAX_TURNS - 1 - turn]


@compiled
def _highest(auctions: Auctions, game: int) -> int:
    return max(0, auctions.bids[game, 0], auctions.bids[game, 1], auctions.bids[game, 2])


@compiled
def _update_legal(games: Games, auctions: Auctions, game: int) -> None:
    """List the pass and the higher bids. After three passes nothing is legal, and the deal is over."""
    games.legal[game], games.n_legal[game] = NO_MOVE, 0
    if games.turns[game] < N_SEATS:
        highest = _highest(auctions, game)
        games.legal[game, 0], games.n_legal[game] = PASS, 1 + HIGHEST_BID - highest
        for index in range(HIGHEST_BID - highest):
            games.legal[game, 1 + index] = FIRST_BID + highest + index


@compiled
def take_bids(games: Games, auctions: Auctions, moves: Moves, first: int, chosen: np.ndarray) -> None:
    """Make those of the legal `chosen` actions that are in an auction, and replace them by NO_MOVE."""
    for index, action in enumerate(chosen):
        game = first + index
        if action == NO_MOVE or auctions.stakes[game]:
            continue
        auctions.bids[game, games.turns[game]] = 0 if action == PASS else action - FIRST_BID + 1
        games.turns[game] += 1
        chosen[index], highest = NO_MOVE, _highest(auctions, game)
        if highest == HIGHEST_BID or (highest and games.turns[game] == N_SEATS):
            _seat_the_landlord(games, auctions, game, highest)
            begin(games, moves, game)
        else:
            _update_legal(games, auctions, game)


@compiled
def _seat_the_landlord(games: Games, auctions: Auctions, game: int, stake: int) -> None:
    hands, bids = games.hands[game], auctions.bids[game]
    while bids[0] != stake:
        bids[0], bids[1], bids[2] = bids[1], bids[2], bids[0]
        for rank in range(N_RANKS):
            hands[0, rank], hands[1, rank], hands[2, rank] = hands[1, rank], hands[2, rank], hands[0, rank]
        auctions.first_players[game] = (auctions.first_players[game] + 1) % N_SEATS
    for rank in range(N_RANKS):
        hands[0, rank] += games.kitty[game, rank]
    auctions.stakes[game] = stake


@compiled
def choose_bids(games: Games, auctions: Auctions, first: int, asked: np.ndarray, at_random: bool) -> np.ndarray:
    """The rule player's or a random bid for each game from `first` on; NO_MOVE unless it is `asked` and in an auction.

    The rule player bids what its hand is worth, or passes if that would raise nothing.
    """
    chosen = np.full(len(asked), NO_MOVE)
    for index in range(len(asked)):
        game = first + index
        if not asked[index] or auctions.stakes[game] or games.n_legal[game] == 0:
            continue
        turn, worth = games.turns[game], 0
        for needed in STRENGTHS:
            worth += _strength(games.hands[game, turn]) >= needed
        if at_random:
            chosen[index] = games.legal[game, _luck(games, game, turn) % games.n_legal[game]]
        else:
            chosen[index] = FIRST_BID + worth - 1 if worth > _highest(auctions, game) else PASS
    return chosen


@compiled
def _strength(hand: np.ndarray) -> int:
    strength = 4 * hand[RED_JOKER] + 3 * hand[BLACK_JOKER] + 2 * hand[TWO] + hand[TWO - 1]
    for count in hand:
        strength += 6 * (count == 4)
    return strength
