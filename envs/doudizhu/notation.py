"""Reading and writing cards as text, and explaining why a move is illegal."""

import re
import unicodedata

import numpy as np

from .auction import FIRST_BID, HIGHEST_BID
from .moves import N_RANKS, PASS, RANKS, Category, all_moves, pack

NAMES = (*"3456789", "10", *"JQKA2BR")
MAX_CHARACTERS = 200
_WORDS = {"ROCKET": "BR", "10": "T"}
_PASSES = ("PASS", "P")


def write_cards(cards: np.ndarray) -> str:
    return " ".join(NAMES[rank] for rank in np.repeat(np.arange(N_RANKS), cards))


def write_move(move: int) -> str:
    """A move as text: its body, then its kickers. A bid is such as "bid 2"."""
    if move >= FIRST_BID:
        return f"bid {move - FIRST_BID + 1}"
    moves = all_moves()
    _, low, length = moves.paths[move, :3]
    body = np.where((np.arange(N_RANKS) >= low) & (np.arange(N_RANKS) < low + length), moves.cards[move], 0)
    return " ".join(filter(None, (write_cards(body), write_cards(moves.cards[move] - body)))) or "pass"


def read_cards(text: str) -> np.ndarray:
    """Parse cards in any order and letter case, with any separators, into counts. "pass" gives all zeros."""
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"That is over {MAX_CHARACTERS} characters. Type one move.")
    letters = re.sub(r"[\s,;+\-\u3001\ufeff]", "", unicodedata.normalize("NFKC", text).upper())
    if letters in _PASSES:
        return np.zeros(N_RANKS, np.int64)
    for word, short in _WORDS.items():
        letters = letters.replace(word, short)
    if not letters or set(letters) - set(RANKS):
        raise ValueError(
            f"{text.strip()!r} is no list of cards. The cards are {' '.join(NAMES)}, where B and R are the jokers. "
            "Or type pass, or help."
        )
    return np.bincount([RANKS.index(letter) for letter in letters], minlength=N_RANKS)


def read_bid(text: str, highest: int) -> int:
    """Return the action for "pass", "2" or "bid 2", or raise a ValueError that says why it is illegal."""
    word = re.sub(r"[\s\ufeff]", "", unicodedata.normalize("NFKC", text).upper()).removeprefix("BID")
    if word in (*_PASSES, "0"):
        return PASS
    higher = [str(bid) for bid in range(highest + 1, HIGHEST_BID + 1)]
    if word in higher:
        return FIRST_BID + int(word) - 1
    is_bid = word in map(str, range(1, HIGHEST_BID + 1))
    cause = f"The highest bid is {highest} already." if is_bid else "That is no bid, and the auction is still open."
    raise ValueError(f"{cause} Bid {' or '.join(higher)}, or pass.")


def legal_move(cards: np.ndarray, hand: np.ndarray, to_beat: int) -> int:
    """Return the action that plays `cards` from `hand`, or raise a ValueError that says why it is illegal."""
    moves = all_moves()
    if not cards.any():
        if to_beat == PASS:
            raise ValueError("The leader cannot pass. Play any move.")
        return PASS
    if (cards > hand).any():
        raise ValueError(f"The hand lacks {write_cards(np.maximum(cards - hand, 0))}. It is {write_cards(hand)}.")
    if not len(matches := np.flatnonzero(moves.packed == pack(cards))):
        raise ValueError(f"{write_cards(cards)} is no move. {_advice(cards)}")
    move = int(matches[0])
    (category, rank, length), (wanted, wanted_rank, wanted_length) = moves.paths[[move, to_beat], :3].tolist()
    if to_beat == PASS or (category >= Category.BOMB and category > wanted):
        return move
    if wanted == Category.ROCKET:
        raise ValueError("Nothing beats the rocket. Pass.")
    if (category, length) != (wanted, wanted_length):
        cure = "a higher bomb" if wanted == Category.BOMB else f"a higher {describe(to_beat)}, a bomb"
        raise ValueError(f"A {describe(move)} cannot follow {write_move(to_beat)}. Play {cure} or the rocket, or pass.")
    if rank <= wanted_rank:
        remark = " Kickers do not count." if moves.paths[move, 3] >= 0 else ""
        raise ValueError(f"{write_move(move)} is no higher than {write_move(to_beat)}.{remark} Play higher, or pass.")
    return move


def describe(move: int) -> str:
    moves = all_moves()
    category, _, length = moves.paths[move, :3].tolist()
    name = Category(category).name.lower().replace("_", " ")
    return f"{name} ({moves.cards[move].sum()} cards)" if length > 1 and category != Category.ROCKET else name


def _advice(cards: np.ndarray) -> str:
    if cards.max() >= 3:
        return (
            "A trio takes one single or one pair, a chain of trios one for each, and a four two. "
            "Kickers are never both jokers, a bomb, or of the body's own rank."
        )
    return "A straight has five ranks in a row or more, and a chain of pairs three. Neither goes past the ace."
