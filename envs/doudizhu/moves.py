"""The table of all Dou Dizhu moves, with rlcard's rules for kickers.

A set of cards is a count for each of the 15 ranks. A move is a body, such as a trio, plus any kickers.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

RANKS = "3456789TJQKA2BR"  # B and R are the black and the red joker
N_RANKS, TWO, BLACK_JOKER, RED_JOKER = len(RANKS), 12, 13, 14
DECK = np.array([4] * 13 + [1, 1], np.int8)
N_MOVES, PASS, MOST_KICKERS = 27_472, 0, 5
CODE_SIZE = 54  # bits in a thermometer code, one per card: holding k cards of a rank sets its first k bits
CODE_RANKS = np.repeat(np.arange(N_RANKS), DECK)
CODE_LEVELS = np.concatenate([np.arange(count) for count in DECK]).astype(np.int8)


class Category(IntEnum):
    PASS = 0
    SINGLE = 1
    PAIR = 2
    TRIO = 3
    TRIO_WITH_A_SINGLE = 4
    TRIO_WITH_A_PAIR = 5
    STRAIGHT = 6
    CHAIN_OF_PAIRS = 7
    CHAIN_OF_TRIOS = 8
    PLANE_WITH_SINGLES = 9
    PLANE_WITH_PAIRS = 10
    FOUR_WITH_TWO_SINGLES = 11
    FOUR_WITH_TWO_PAIRS = 12
    BOMB = 13
    ROCKET = 14


class _Shape(NamedTuple):
    width: int  # cards of each rank in the body
    lengths: range = range(1, 2)  # ranks in the body
    kicker_width: int = 0
    kickers: int = 0  # for each rank in the body


_SHAPES = {
    Category.SINGLE: _Shape(1),
    Category.PAIR: _Shape(2),
    Category.TRIO: _Shape(3),
    Category.TRIO_WITH_A_SINGLE: _Shape(3, kicker_width=1, kickers=1),
    Category.TRIO_WITH_A_PAIR: _Shape(3, kicker_width=2, kickers=1),
    Category.STRAIGHT: _Shape(1, range(5, 13)),
    Category.CHAIN_OF_PAIRS: _Shape(2, range(3, 11)),
    Category.CHAIN_OF_TRIOS: _Shape(3, range(2, 7)),
    Category.PLANE_WITH_SINGLES: _Shape(3, range(2, 6), kicker_width=1, kickers=1),
    Category.PLANE_WITH_PAIRS: _Shape(3, range(2, 5), kicker_width=2, kickers=1),
    Category.FOUR_WITH_TWO_SINGLES: _Shape(4, kicker_width=1, kickers=2),
    Category.FOUR_WITH_TWO_PAIRS: _Shape(4, kicker_width=2, kickers=2),
    Category.BOMB: _Shape(4),
}


class Moves(NamedTuple):
    """One row per move, sorted by `paths`. The row is the action, so stored policies depend on this order."""

    cards: np.ndarray  # int8 (N_MOVES, 15)
    paths: np.ndarray  # int8 (N_MOVES, 8): category, the body's lowest rank, its length, each kicker's rank; then -1
    codes: np.ndarray  # int8 (N_MOVES, 54)
    packed: np.ndarray  # int64 (N_MOVES,) the cards, four bits a rank
    firsts: np.ndarray  # (bodies + 1,) the first move of each body; its moves differ only in their kickers
    bodies: np.ndarray  # int64 (bodies,) the cards common to all moves of a body, packed


def thermometer(cards: np.ndarray) -> np.ndarray:
    """Encode (..., 15) counts as (..., 54) bits."""
    return (cards[..., CODE_RANKS] > CODE_LEVELS).astype(np.int8)


def pack(cards: np.ndarray) -> np.ndarray:
    return (cards.astype(np.int64) << 4 * np.arange(N_RANKS)).sum(axis=-1)


@cache
def all_moves() -> Moves:
    cards, paths = np.zeros((N_MOVES, N_RANKS), np.int8), np.full((N_MOVES, 3 + MOST_KICKERS), -1, np.int8)
    paths[PASS, :3], firsts = (Category.PASS, 0, 0), [PASS, PASS + 1]
    for category, shape, body in _bodies():
        kickers = np.array(list(_kickers(shape, body)), np.int8, ndmin=2)
        rows = np.arange(firsts[-1], firsts[-1] + len(kickers))
        cards[rows, body.start : body.stop] = shape.width
        for ranks in kickers.T:
            cards[rows, ranks] += shape.kicker_width
        paths[rows, :3], paths[rows, 3 : 3 + kickers.shape[1]] = (category, body.start, len(body)), kickers
        firsts.append(firsts[-1] + len(rows))
    bodies = pack(np.minimum.reduceat(cards, firsts[:-1]))
    return Moves(cards, paths, thermometer(cards), pack(cards), np.array(firsts), bodies)


def _bodies() -> Iterator[tuple[Category, _Shape, range]]:
    for category, shape in _SHAPES.items():
        for rank in range(N_RANKS):
            for length in shape.lengths:
                if DECK[rank] >= shape.width and (length == 1 or rank + length <= TWO):
                    yield category, shape, range(rank, rank + length)
    yield Category.ROCKET, _Shape(1), range(BLACK_JOKER, N_RANKS)


def _kickers(shape: _Shape, body: range) -> Iterator[tuple[int, ...]]:
    """Yield a body's sets of kickers. Pairs differ. Singles may repeat, but form no bomb, rocket or longer chain."""
    count = shape.kickers * len(body)
    free = [rank for rank in range(N_RANKS) if rank not in body and DECK[rank] >= shape.kicker_width]
    if shape.kicker_width != 1:
        yield from combinations(free, count)
        return
    most = [3] * BLACK_JOKER + [1, 1]
    for neighbour in {body.start - 1, body.stop} & {*range(TWO)}:
        most[neighbour] = 2
    for ranks in combinations_with_replacement(free, count):
        if ranks[-2:] != (BLACK_JOKER, RED_JOKER) and all(ranks.count(rank) <= most[rank] for rank in ranks):
            yield ranks
