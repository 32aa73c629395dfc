"""Splitting a hand into groups that are moves. A hand has too many such partitions to list, so they are sampled.

A sample takes groups out of the hand one at a time, each time the one with the highest `priority`. That is a hash and
no random number, so a hand's samples are always the same, and an exported network can repeat them.
"""

from typing import Any

import numpy as np

from ..common.compiling import compiled, kernel, widen
from .moves import N_MOVES, PASS, Moves
from .rules import GUARDS, MAX_LEGAL, NO_MOVE, list_legal

MOST_GROUPS = 21  # 20 singles; or, in an auction, 17 singles, the pass and three bids
_PRIME, _GOLDEN_STEP = 65_521, 40_503  # the second is the first, divided by the golden ratio


@kernel
def priority(move: Any, size: Any, sample: Any, step: Any) -> Any:
    """A group's number of cards, plus noise of up to `sample` cards. Its `py_func` also takes tensors.

    Sample 0 thus takes the largest group each time, and a late sample may take any.
    """
    draw = sample * MOST_GROUPS + step + 1
    salt = draw * draw * _GOLDEN_STEP % _PRIME
    return size * _PRIME + (move + 1) * salt % _PRIME * sample


@compiled
def list_partitions(
    moves: Moves, sizes: np.ndarray, hands: np.ndarray, legal: np.ndarray, n_samples: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the partitions of a batch of hands: the row of each, (n,), and its groups, (n, MOST_GROUPS).

    A hand gets `n_samples` partitions. So that no move is out of reach, it gets one more for each legal move: that
    move, and the shortest of `n_samples` partitions of the rest. Duplicates are left out. The legal actions that play
    no card (the pass and the bids) follow the groups of every partition, and the padding is NO_MOVE.

    :param sizes: (N_MOVES,) each move's number of cards.
    :param hands: (batch,) packed.
    :param legal: (batch, any) the legal actions, padded with NO_MOVE.
    """
    most = len(hands) * n_samples + np.count_nonzero(legal != NO_MOVE)
    rows, groups = np.empty(most, np.int64), np.full((most, MOST_GROUPS), NO_MOVE, np.int64)
    keys, leads, fitting = np.empty(most, np.int64), np.empty(MAX_LEGAL, np.int16), np.empty(MAX_LEGAL, np.int16)
    sampled, count = np.empty(MOST_GROUPS, np.int64), 0
    for row, hand in enumerate(hands):
        first, own_leads = count, leads[: list_legal(moves, hand, PASS, leads)]
        for index in range(n_samples + legal.shape[1]):
            move = PASS if index < n_samples else legal[row, index - n_samples]
            if index < n_samples:
                length = _sample(moves.packed, sizes, hand, own_leads, index, fitting, groups[count])
            elif move == NO_MOVE:
                break
            elif PASS < move < N_MOVES:
                groups[count, 0], length, rest = move, MOST_GROUPS + 1, hand - moves.packed[move]
                for sample in range(n_samples):
                    n_more = _sample(moves.packed, sizes, rest, own_leads, sample, fitting, sampled)
                    if 1 + n_more < length:
                        length = 1 + n_more
                        for place in range(n_more):
                            groups[count, 1 + place] = sampled[place]
            else:
                continue
            rows[count], keys[count] = row, _key(groups[count], length)
            if _is_new(keys, first, count):
                _finish(groups[count], length, legal[row])
                count += 1
    return rows[:count], groups[:count]


@kernel
def _sample(
    packed: np.ndarray,
    sizes: np.ndarray,
    hand: int,
    leads: np.ndarray,
    sample: int,
    fitting: np.ndarray,
    groups: np.ndarray,
) -> int:
    """Write one partition of a packed hand into `groups`, and return its length. `fitting` is scratch space."""
    step, n_before = 0, len(leads)
    while hand:
        best, highest, n_fitting = NO_MOVE, -1, 0
        for index in range(n_before):
            move = fitting[index] if step else leads[index]
            if ((hand | GUARDS) - packed[move]) & GUARDS == GUARDS:
                fitting[n_fitting] = move
                n_fitting += 1
                own = priority(widen(move), sizes[move], sample, step)
                if own > highest:
                    best, highest = widen(move), own
        groups[step], hand, step, n_before = best, hand - packed[best], step + 1, n_fitting
    return step


@kernel
def _key(groups: np.ndarray, length: int) -> int:
    """A 64-bit hash of the groups, whatever their order."""
    key = 0
    for index in range(length):
        mixed = groups[index] * 0x2545_F491_4F6C_DD1D
        key += (mixed ^ (mixed >> 29)) * (mixed | 1)
    return key


@kernel
def _is_new(keys: np.ndarray, first: int, last: int) -> bool:
    index = first
    while keys[index] != keys[last]:
        index += 1
    return index == last


@kernel
def _finish(groups: np.ndarray, length: int, legal: np.ndarray) -> None:
    for action in legal:
        if action != PASS and action < N_MOVES:  # those that play no card come first, or are all that is legal
            break
        groups[length] = action
        length += 1
    for index in range(length, MOST_GROUPS):
        groups[index] = NO_MOVE
