"""Dou Dizhu as a batch simulator."""

from typing import Any

import numpy as np

from ..common.arrays import copy_arrays, restore_arrays
from ..common.batch import BatchSimulator, Outcome
from . import auction, players, rules
from .auction import HIGHEST_BID, SILENT, Auctions
from .moves import DECK, N_MOVES, PASS, all_moves
from .notation import legal_move, read_bid, write_move
from .observations import (
    LEGAL_KEY,
    SIDE_KEY,
    SIDES,
    AuctionView,
    View,
    action_space,
    observation_space,
    observe,
    observe_auction,
)
from .rules import N_SEATS, NO_MOVE, NOBODY, Games
from .settings import DouDizhuSettings

HAND_SIZES = [20, 17, 17]


class DouDizhu(BatchSimulator):
    """A step is one move by the agent, followed by the opponent's moves until it is the agent's turn again.

    Observation: a Dict of the fields of `View`, as the seat to move sees them.
    Action: one of the observation's "legal_moves". Any other action raises a ValueError.
    Reward: 0 until the game ends; then the stake if the side that acted has won, and minus the stake if not.
    Never truncates. `success` is a win. Seat 0 is the landlord.

    With `bidding`, a deal opens with an auction (see `auction.py`), and the observation gains the fields of
    `AuctionView`. Each of the three players is then a side of its own, and the agent is one of them. A peasant wins or
    loses the winning bid, and the landlord twice that. If all pass, the episode ends with no reward.

    With `opponent="self"` the agent plays all seats, as a turn-based game (see `TurnsVecEnv`), and -1 skips a game.
    """

    steps_per_second = 1

    def __init__(self, settings: DouDizhuSettings, n_envs: int) -> None:
        self.settings, self.n_envs, self.moves, self.games = settings, n_envs, all_moves(), Games.empty(n_envs)
        self.observation_space, self.action_space = observation_space(settings.bidding), action_space(settings.bidding)
        self.auctions = Auctions.empty(n_envs)  # unused without bidding
        self.has_opponent = settings.opponent != "self"
        if not self.has_opponent:
            self.side_key = SIDE_KEY
        self.sides = np.arange(1, n_envs + 1) % 2  # the agent's side in each game; an unseeded reset flips it
        self._is_live = np.ones(n_envs, bool)

    def narrow_to(self, indices: np.ndarray) -> None:
        self._is_live = np.isin(np.arange(self.n_envs), indices)

    def reset(self, index: int, seed: int | None = None, options: dict | None = None) -> None:
        if seed is not None:
            self.games.generators[index] = int(seed) % 2**64  # the modulus overflows a NumPy integer
        alternating = 1 - self.sides[index] if seed is None else seed % 2
        self.sides[index] = alternating if self.settings.side == "alternate" else SIDES.index(self.settings.side)
        rules.deal(self.games, self.moves, index)
        if self.settings.bidding:
            auction.open_auction(self.games, self.auctions, index)
        if self.has_opponent and self._sides_to_move(index) != self.sides[index]:
            self._let_opponent_move(slice(index, index + 1))
            if self.games.winner[index] != NOBODY:  # the landlord played all 20 cards at once, so deal again
                self.sides[index] ^= 1
                self.reset(index)

    def set_hands(self, index: int, hands: np.ndarray) -> None:
        """Start a game from these (3, 15) counts, with the landlord to move. With bidding, it has bid 3 at once."""
        if hands.shape != (N_SEATS, len(DECK)) or hands.sum(1).tolist() != HAND_SIZES or (hands.sum(0) != DECK).any():
            raise ValueError("These hands are not a valid deal. Split one deck into 20, 17 and 17 cards.")
        self.games.hands[index], self.games.kitty[index] = hands, 0
        self.auctions.bids[index], self.auctions.stakes[index] = (HIGHEST_BID, SILENT, SILENT), HIGHEST_BID
        rules.begin(self.games, self.moves, index)

    def step(self, actions: np.ndarray, outcome: Outcome) -> None:
        games, chosen = self.games, self._checked(actions)
        movers = self._sides_to_move(slice(None))
        self._play(0, chosen)
        if self.has_opponent:
            self._let_opponent_move(slice(0, self.n_envs))
        outcome.terminated[:] = games.n_legal == 0
        outcome.rewards[:] = np.where(games.winner != NOBODY, self._points(slice(None), movers), 0)

    def _points(self, which: Any, sides: np.ndarray) -> np.ndarray:
        """What these sides have won, in games that somebody has won."""
        stakes = 2.0 ** self.games.bombs[which] if self.settings.score == "doubling" else 1.0
        are_peasants = sides != self._landlords(which)
        if self.settings.bidding:
            stakes = stakes * self.auctions.stakes[which] * np.where(are_peasants, 1, 2)
        return np.where((self.games.winner[which] > 0) == are_peasants, stakes, -stakes)

    def _checked(self, actions: np.ndarray) -> np.ndarray:
        chosen = np.where(self._is_live, actions.reshape(self.n_envs).astype(np.int64), NO_MOVE)
        lowest, limit = 0 if self.has_opponent else NO_MOVE, int(self.action_space.n)  # type: ignore[attr-defined]
        if actions.dtype.kind not in "iu" or chosen[self._is_live].min(initial=0) < lowest or chosen.max() >= limit:
            raise ValueError(f"A move is a whole number under {limit:,}. Take one of the observation's {LEGAL_KEY}.")
        if (game := rules.first_illegal(self.games, chosen)) != NOBODY:
            if self.games.n_legal[game] == 0:
                raise ValueError("The game is over. Call reset().")
            try:
                self._explain(game, chosen[game])
            except ValueError as reason:
                raise ValueError(
                    f"The move {write_move(chosen[game])} is illegal. {reason} See the observation's {LEGAL_KEY}."
                ) from None
            raise AssertionError(f"The rules and notation.py disagree on {write_move(chosen[game])}.")
        return chosen

    def _explain(self, index: int, action: int) -> None:
        """Raise a ValueError that says why an action is illegal."""
        if self.is_in_auction(index):
            read_bid(write_move(action) if action >= N_MOVES else "cards", self.highest_bid(index))
        elif action >= N_MOVES:
            raise ValueError("The auction is over.")
        else:
            legal_move(self.moves.cards[action], self.hand(index), self.games.to_beat[index])

    def hand(self, index: int) -> np.ndarray:
        """The hand of the seat to move."""
        return self.games.hands[index, self.games.turns[index] % N_SEATS]

    def is_in_auction(self, index: int) -> bool:
        return self.settings.bidding and not self.auctions.stakes[index]

    def highest_bid(self, index: int) -> int:
        return int(self.auctions.bids[index].max(initial=0))

    def _landlords(self, which: Any) -> Any:
        """The landlord's side. In an auction, it is the opener's."""
        return self.auctions.first_players[which] if self.settings.bidding else 0

    def _sides_to_move(self, which: Any) -> np.ndarray:
        if self.settings.bidding:
            return (self._landlords(which) + self.games.turns[which]) % N_SEATS
        return self.games.turns[which] % N_SEATS > 0

    def _play(self, first: int, chosen: np.ndarray) -> None:
        if self.settings.bidding:
            auction.take_bids(self.games, self.auctions, self.moves, first, chosen)
        rules.play(self.games, self.moves, first, chosen)

    def _choose(self, first: int, asked: np.ndarray, at_random: bool) -> np.ndarray:
        """The actions of a built-in player, as `players.choose` gives them."""
        if not self.settings.bidding:
            return players.choose(self.games, self.moves, first, asked, at_random)
        bids = auction.choose_bids(self.games, self.auctions, first, asked, at_random)
        return np.maximum(bids, players.choose(self.games, self.moves, first, asked & (bids == NO_MOVE), at_random))

    def _let_opponent_move(self, which: slice) -> None:
        """The other two may bid last, and then also play first."""
        for _ in range((N_SEATS - 1) * (2 if self.settings.bidding else 1)):
            asked = self._sides_to_move(which) != self.sides[which]
            self._play(which.start, self._choose(which.start, asked, self.settings.opponent == "random"))

    def observe(self, indices: np.ndarray, out: dict[str, np.ndarray]) -> None:
        view = View(*(out[key] for key in View._fields))
        observe(self.games, self.moves, indices, view, self.settings.open_hands)
        if self.settings.bidding:
            observe_auction(self.games, self.auctions, indices, view, AuctionView(out["bids"], out["stake"]))

    def final_info(self, index: int) -> dict[str, Any]:
        if self.settings.bidding:
            return self._final_info_with_bidding(index)
        winners, bombs = int(self.games.winner[index] > 0), int(self.games.bombs[index])
        seats = [{"is_success": side == winners, "measures": {"side": SIDES[side], "bombs": bombs}} for side in (0, 1)]
        if self.has_opponent:
            return seats[self.sides[index]]
        return {"seats": seats, "measures": {"landlord_wins": winners == 0, "bombs": bombs}}

    def _final_info_with_bidding(self, index: int) -> dict[str, Any]:
        stake, landlord = int(self.auctions.stakes[index]), self._landlords(index)
        shared = {"stake": stake, "all_passed": stake == 0, "bombs": int(self.games.bombs[index])}
        points, seats = (self._points(index, np.arange(N_SEATS)) + 0.0).tolist(), []  # adding 0.0 turns -0.0 into 0.0
        for player, own in enumerate(points):
            role = {"side": SIDES[int(player != landlord)]} if stake else {}
            seats.append({"is_success": own > 0, "measures": {"points": own} | role | shared})
        if self.has_opponent:
            return seats[self.sides[index]]
        return {
            "seats": [seat | {"outcome": int(np.sign(own))} for seat, own in zip(seats, points)],
            "seat_rewards": points,
            "seat_returns": points,
            "measures": {"landlord_wins": bool(self.games.winner[index] == 0)} | shared,
        }

    def expert_action(self) -> np.ndarray:
        return self._choose(0, np.ones(self.n_envs, bool), False).clip(PASS)

    def render(self, index: int) -> np.ndarray:
        from .picture import draw

        return draw(self.games, index, self.auctions) if self.settings.bidding else draw(self.games, index)

    def state_dict(self) -> dict[str, Any]:
        auctions = {"auctions": copy_arrays(self.auctions)} if self.settings.bidding else {}
        return {"games": copy_arrays(self.games), "sides": self.sides.copy()} | auctions

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_arrays(self.games, state["games"])
        restore_arrays(self.auctions, state.get("auctions", {}))
        self.sides[:] = state["sides"]
