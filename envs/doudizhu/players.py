"""The rule-based and random players. Their random numbers are drawn at the deal, so querying them has no effect."""

import numpy as np

from ..common.compiling import compiled
from .moves import Moves
from .rules import Games

# Copied from moves.py and rules.py, because compiled code must not read constants from other files.
_PASS, _NO_MOVE, _STRAIGHT, _CHAIN_OF_TRIOS, _BOMB, _ROCKET = 0, -1, 6, 8, 13, 14
_TWO, _BLACK_JOKER, _SHORTEST_STRAIGHT, _N_SEATS = 12, 13, 5, 3


@compiled
def choose(games: Games, moves: Moves, first: int, asked: np.ndarray, at_random: bool) -> np.ndarray:
    """Return a move for each game from `first` on; NO_MOVE where `asked` is false or the game is over."""
    chosen = np.full(len(asked), _NO_MOVE)
    for index in range(len(asked)):
        game = first + index
        legal, turn = games.legal[game, : games.n_legal[game]], games.turns[game]
        if not asked[index] or len(legal) == 0:
            continue
        seat, luck = turn % _N_SEATS, games.luck[game, turn]
        if at_random:
            chosen[index] = legal[luck % len(legal)]
        elif games.to_beat[game] == _PASS:
            chosen[index] = _lead(moves.paths, legal, games.hands[game, seat])
        else:
            chosen[index] = _follow(moves.paths, legal, games.to_beat[game], seat, luck)
    return chosen


@compiled
def _lead(paths: np.ndarray, legal: np.ndarray, hand: np.ndarray) -> int:
    """Lead the group with the lowest card, without kickers. A straight never breaks up a bomb or a trio."""
    low = int(np.argmax(hand > 0))
    width, end = hand[low], low + 1
    while end < _TWO and (hand[end] == 3 if width == 3 else 0 < hand[end] < 3):
        end += 1
    category, length = int(width), 1  # a single, a pair and a trio are categories 1 to 3
    if width == 4:
        category = _BOMB
    elif width == 3 and end > low + 1:
        category, length = _CHAIN_OF_TRIOS, end - low
    elif width < 3 and end - low >= _SHORTEST_STRAIGHT:
        category, length = _STRAIGHT, end - low
    elif low == _BLACK_JOKER and hand[low + 1]:
        category, length = _ROCKET, 2
    for move in legal:
        if paths[move, 0] == category and paths[move, 1] == low and paths[move, 2] == length:
            return move
    raise AssertionError("The group is in the hand, so it is a legal lead.")


@compiled
def _follow(paths: np.ndarray, legal: np.ndarray, to_beat: int, seat: int, luck: int) -> int:
    """Follow with the lowest body of the category and random kickers, even over a partner; else pass or bomb.

    The second peasant never bombs: like rlcard's rule player, it assumes that the move to beat is its partner's.
    """
    for start in range(1, len(legal)):
        if paths[legal[start], 0] == paths[to_beat, 0]:
            end = start + 1
            while end < len(legal) and (paths[legal[end], :2] == paths[legal[start], :2]).all():
                end += 1
            return legal[start + luck % (end - start)]
    return _PASS if seat == _N_SEATS - 1 else legal[luck % len(legal)]
