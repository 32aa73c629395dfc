"""The compiled rules of a batch of games: dealing, listing legal moves and playing. Seat 0 is the landlord."""

from typing import NamedTuple

import numpy as np

from ..common.compiling import compiled
from .moves import N_RANKS, Moves

SEAT_NAMES = ("landlord", "first peasant", "second peasant")
N_SEATS = len(SEAT_NAMES)
MAX_TURNS = 162  # each card played singly, with two passes after it
MAX_LEGAL = 640  # the most that a search over hands has found is 519
NO_MOVE = NOBODY = -1
_PASS, _BOMB = 0, 13  # copied from moves.py, because compiled code must not read constants from other files
GUARDS = 0x888_8888_8888_8888  # the top bit of each rank's four bits; subtracting cards that are not held clears it


class Games(NamedTuple):
    hands: np.ndarray  # int8 (n, 3, 15)
    played: np.ndarray  # int8 (n, 3, 15)
    kitty: np.ndarray  # int8 (n, 15) the landlord's three extra cards, which all seats have seen
    history: np.ndarray  # int16 (n, MAX_TURNS)
    turns: np.ndarray  # (n,) the moves made so far
    to_beat: np.ndarray  # (n,) the move to beat; PASS when the seat to move leads
    bombs: np.ndarray  # (n,) the number played so far, counting the rocket
    winner: np.ndarray  # (n,) the seat whose hand is empty, or NOBODY
    legal: np.ndarray  # int16 (n, MAX_LEGAL) the legal moves in ascending order, padded with NO_MOVE
    n_legal: np.ndarray  # (n,)
    generators: np.ndarray  # uint64 (n,) RNG states, for SplitMix64
    luck: np.ndarray  # int32 (n, MAX_TURNS) a random number for each turn, for the built-in players

    @classmethod
    def empty(cls, n: int) -> "Games":
        hands, played = (np.zeros((n, N_SEATS, N_RANKS), np.int8) for _ in range(2))
        turns, to_beat, bombs, winner, n_legal = (np.zeros(n, np.int64) for _ in range(5))
        kitty, history = np.zeros((n, N_RANKS), np.int8), np.zeros((n, MAX_TURNS), np.int16)
        legal, luck = np.full((n, MAX_LEGAL), NO_MOVE, np.int16), np.zeros((n, MAX_TURNS), np.int32)
        generators = np.random.SeedSequence().generate_state(n, np.uint64)
        return cls(hands, played, kitty, history, turns, to_beat, bombs, winner, legal, n_legal, generators, luck)


@compiled
def _random(generators: np.ndarray, game: int) -> int:
    """The next 31 random bits from a game's SplitMix64 RNG."""
    generators[game] += np.uint64(0x9E3779B97F4A7C15)
    mixed = generators[game]
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return int(np.int64(mixed >> np.uint64(33)))


@compiled
def deal(games: Games, moves: Moves, game: int) -> None:
    deck = np.arange(54) // 4
    deck[53] = 14
    games.hands[game], games.kitty[game] = 0, 0
    for top in range(54):
        drawn = top + _random(games.generators, game) % (54 - top)
        rank, deck[drawn] = deck[drawn], deck[top]
        games.hands[game, top // 17 % N_SEATS, rank] += 1
        games.kitty[game, rank] += top >= 51
    for turn in range(MAX_TURNS):
        games.luck[game, turn] = _random(games.generators, game)
    begin(games, moves, game)


@compiled
def begin(games: Games, moves: Moves, game: int) -> None:
    """Start a game with the hands that it holds now."""
    games.played[game], games.history[game] = 0, _PASS
    games.turns[game], games.to_beat[game], games.bombs[game], games.winner[game] = 0, _PASS, 0, NOBODY
    _update_legal(games, moves, game)


@compiled
def first_illegal(games: Games, chosen: np.ndarray) -> int:
    """The index of the first game whose chosen move is neither legal nor NO_MOVE, or NOBODY."""
    for game in range(len(chosen)):
        is_allowed = chosen[game] == NO_MOVE
        for index in range(games.n_legal[game]):
            is_allowed |= games.legal[game, index] == chosen[game]
        if not is_allowed:
            return game
    return NOBODY


@compiled
def play(games: Games, moves: Moves, first: int, chosen: np.ndarray) -> None:
    """Play the `chosen` moves, which must be legal, in the games from `first` on. NO_MOVE skips a game."""
    for index, move in enumerate(chosen):
        if move == NO_MOVE:
            continue
        game = first + index
        turn = games.turns[game]
        seat, n_left = turn % N_SEATS, 0
        for rank in range(moves.cards.shape[1]):
            games.hands[game, seat, rank] -= moves.cards[move, rank]
            games.played[game, seat, rank] += moves.cards[move, rank]
            n_left += games.hands[game, seat, rank]
        games.history[game, turn], games.turns[game] = move, turn + 1
        if move != _PASS or games.history[game, turn - 1] == _PASS:
            games.to_beat[game] = move
        games.bombs[game] += moves.paths[move, 0] >= _BOMB
        if n_left == 0:
            games.winner[game] = seat
        _update_legal(games, moves, game)


@compiled
def _update_legal(games: Games, moves: Moves, game: int) -> None:
    legal, count = games.legal[game], 0
    legal[: games.n_legal[game]] = NO_MOVE
    if games.winner[game] == NOBODY:
        hand, seat = GUARDS, games.turns[game] % N_SEATS
        for rank in range(games.hands.shape[2]):
            hand += games.hands[game, seat, rank] * (1 << 4 * rank)
        count = list_legal(moves, hand, games.to_beat[game], legal)
    games.n_legal[game] = count


@compiled
def list_legal(moves: Moves, hand: int, to_beat: int, legal: np.ndarray) -> int:
    """Write the legal moves of a packed hand into `legal`, and return their number."""
    hand, count, paths = hand | GUARDS, 0, moves.paths
    category, rank, length = paths[to_beat, 0], paths[to_beat, 1], paths[to_beat, 2]
    for body in range(int(to_beat == _PASS), len(moves.bodies)):
        if (hand - moves.bodies[body]) & GUARDS != GUARDS:
            continue
        first = moves.firsts[body]
        is_higher = paths[first, 0] == category and paths[first, 2] == length and paths[first, 1] > rank
        is_trump = paths[first, 0] >= _BOMB and paths[first, 0] > category
        if to_beat == _PASS or first == _PASS or is_higher or is_trump:
            for move in range(first, moves.firsts[body + 1]):
                if (hand - moves.packed[move]) & GUARDS == GUARDS:
                    if count == len(legal):
                        raise IndexError("This hand has more legal moves than MAX_LEGAL.")
                    legal[count] = move
                    count += 1
    return count
