"""A human player in a terminal."""

import unicodedata

from .auction import FIRST_BID
from .moves import PASS
from .notation import describe, legal_move, read_bid, read_cards, write_cards, write_move
from .rules import N_SEATS, SEAT_NAMES
from .task import DouDizhu

HELP = """Type the cards of a move, such as 33 44 55 or 10jqka. B and R are the black and the red joker.
Or type: pass, hint (the policy's move), moves (all that are legal), table, help or quit."""
BIDDING_HELP = """An auction decides the landlord. Each player speaks once: pass, or raise the stake to 1, 2 or 3.
Each peasant then wins or loses the stake, and the landlord twice that."""
NEIGHBOURS = ("", "player after you", "player before you")  # by how many seats later they sit
MOST_LISTED = 60


class Quit(Exception):
    """The human player has quit."""


class HumanPlayer:
    """Lets a human play one seat of the first game of `table`, showing only what that seat may know.

    :param player: the human's seat. With bidding, it is their number among the players, and the auction seats them.
    """

    def __init__(self, table: DouDizhu, player: int) -> None:
        self.table, self.games, self.player = table, table.games, player
        self.help = f"{BIDDING_HELP}\n{HELP}" if table.settings.bidding else HELP

    @property
    def seat(self) -> int:
        first_player = self.table.auctions.first_players[0] if self.table.settings.bidding else 0
        return int(self.player - first_player) % N_SEATS

    def decide(self, suggested: int) -> int:
        """Return the next move: the human's if it is their turn, and otherwise the policy's `suggested` move."""
        turn = int(self.games.turns[0])
        if self.table.is_in_auction(0):
            return self._decide_bid(turn, suggested)
        if turn == 0:
            stake = f" The stake is {self.table.highest_bid(0)}." if self.table.settings.bidding else ""
            kitty = write_cards(self.games.kitty[0])
            print(f"\nYou are the {SEAT_NAMES[self.seat]}. The landlord takes {kitty}.{stake}")
        if turn % N_SEATS == self.seat:
            return self._ask(suggested)
        action = "passes" if suggested == PASS else f"plays {write_move(suggested)}"
        print(f"The {SEAT_NAMES[turn % N_SEATS]} {action}.")
        return suggested

    def _decide_bid(self, turn: int, suggested: int) -> int:
        if turn == 0:
            print("\nThe cards are dealt, and the auction opens.")
        if turn == self.seat:
            return self._ask(suggested)
        action = "passes" if suggested == PASS else f"bids {suggested - FIRST_BID + 1}"
        print(f"The {NEIGHBOURS[turn - self.seat]} {action}.")
        return suggested

    def _show_auction(self) -> None:
        highest = self.table.highest_bid(0)
        print(f"\n  {'your hand':21}{write_cards(self.table.hand(0))}")
        print(f"  {'highest bid':21}{highest or 'none'}")
        print(f"  Type one of: {', '.join(map(write_move, self.games.legal[0, : self.games.n_legal[0]]))}.")

    def _show_table(self) -> None:
        print()
        for seat, name in enumerate(SEAT_NAMES):
            who = f"{name} (you)" if seat == self.seat else name
            played = write_cards(self.games.played[0, seat]) or "nothing"
            print(f"  {who:21}{self.games.hands[0, seat].sum():2} left; has played {played}")
        to_beat = self.games.to_beat[0]
        print(f"  {'your hand':21}{write_cards(self.table.hand(0))}")
        print("  You lead." if to_beat == PASS else f"  {'to beat':21}{write_move(to_beat)}, a {describe(to_beat)}")

    def _list_moves(self) -> None:
        legal = self.games.legal[0, : self.games.n_legal[0]]
        more = f", and {len(legal) - MOST_LISTED} more" if len(legal) > MOST_LISTED else ""
        print(", ".join(map(write_move, legal[:MOST_LISTED])) + more)

    def _ask(self, hint: int) -> int:
        is_in_auction = self.table.is_in_auction(0)
        commands = {
            "hint": lambda: print(f"Hint: {write_move(hint)}"),
            "moves": self._list_moves,
            "table": self._show_auction if is_in_auction else self._show_table,
            "help": lambda: print(self.help),
            "?": lambda: print(self.help),
        }
        commands["table"]()
        while True:
            try:
                line = unicodedata.normalize("NFKC", input("> ")).strip("\ufeff \t\r").lower()
                if line in ("quit", "exit"):  # q is a queen
                    raise Quit
                if line in commands:
                    commands[line]()
                elif is_in_auction:
                    return read_bid(line, self.table.highest_bid(0))
                else:
                    return legal_move(read_cards(line), self.table.hand(0), self.games.to_beat[0])
            except EOFError:
                raise Quit from None
            except ValueError as reason:
                print(reason)
