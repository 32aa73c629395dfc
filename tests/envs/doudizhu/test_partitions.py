"""Splitting a hand into moves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manege.envs.doudizhu import rules
from manege.envs.doudizhu.moves import DECK, PASS, all_moves, pack
from manege.envs.doudizhu.notation import read_cards
from manege.envs.doudizhu.partitions import list_partitions

MOVES = all_moves()
SIZES = MOVES.cards.sum(axis=1, dtype=np.int64)
HANDS = st.lists(st.sampled_from(range(54)), min_size=1, max_size=20, unique=True).map(
    lambda cards: np.bincount(np.repeat(np.arange(15), DECK)[cards], minlength=15)
)


def legal_moves(hand, to_beat=PASS):
    legal = np.full(rules.MAX_LEGAL, rules.NO_MOVE, np.int16)
    rules.list_legal(MOVES, pack(hand), to_beat, legal)
    return legal


def partitions_of(hand, legal, n_samples):
    _, groups = list_partitions(MOVES, SIZES, pack(hand)[None], legal[None], n_samples)
    return [tuple(sorted(row[row >= 0].tolist())) for row in groups]


@given(HANDS, HANDS, st.booleans(), st.integers(1, 5))
def test_each_partition_is_the_whole_hand_and_every_legal_move_is_in_one(hand, other_hand, leads, n_samples):
    legal = legal_moves(hand, PASS if leads else int(legal_moves(other_hand).max()))
    found = partitions_of(hand, legal, n_samples)
    assert len(set(found)) == len(found) and all((MOVES.cards[list(each)].sum(axis=0) == hand).all() for each in found)
    assert set(legal[legal >= 0].tolist()) <= set().union(*found) and all((PASS in each) != leads for each in found)


def all_partitions(hand):
    if not hand.any():
        return {()}
    moves = np.flatnonzero((MOVES.cards <= hand).all(axis=1) & (MOVES.cards[:, np.argmax(hand > 0)] > 0)).tolist()
    return {tuple(sorted((move, *rest))) for move in moves for rest in all_partitions(hand - MOVES.cards[move])}


@pytest.mark.parametrize("text", ["3333", "333 44 5", "34567 7 8", "33 44 55", "22 BR"])
def test_enough_samples_miss_no_partition(text):
    hand = read_cards(text)
    assert set(partitions_of(hand, legal_moves(hand), 1000)) == all_partitions(hand)
