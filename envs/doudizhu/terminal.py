"""A human player in a terminal."""

import unicodedata

from .moves import PASS
from .notation import describe, legal_move, read_cards, write_cards, write_move
from .rules import N_SEATS, SEAT_NAMES
from .task import DouDizhu

HELP = """Type the cards of a move, such as 33 44 55 or 10jqka. B and R are the black and the red joker.
Or type: pass, hint (the policy's move), moves (all that are legal), table, help or quit."""
MOST_LISTED = 60


class Quit(Exception):
    """The human player has quit."""


class HumanPlayer:
    """Lets a human play one seat of the first game of `table`, showing only what that seat may know."""

    def __init__(self, table: DouDizhu, seat: int) -> None:
        self.table, self.games, self.seat = table, table.games, seat

    def decide(self, suggested: int) -> int:
        """Return the next move: the human's if it is their turn, and otherwise the policy's `suggested` move."""
        turn = int(self.games.turns[0])
        if turn == 0:
            print(f"\nYou are the {SEAT_NAMES[self.seat]}. The landlord takes {write_cards(self.games.kitty[0])}.")
        if turn % N_SEATS == self.seat:
            return self._ask(suggested)
        action = "passes" if suggested == PASS else f"plays {write_move(suggested)}"
        print(f"The {SEAT_NAMES[turn % N_SEATS]} {action}.")
        return suggested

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
        commands = {
            "hint": lambda: print(f"Hint: {write_move(hint)}"),
            "moves": self._list_moves,
            "table": self._show_table,
            "help": lambda: print(HELP),
            "?": lambda: print(HELP),
        }
        self._show_table()
        while True:
            try:
                line = unicodedata.normalize("NFKC", input("> ")).strip("\ufeff \t\r").lower()
                if line in ("quit", "exit"):  # q is a queen
                    raise Quit
                if line not in commands:
                    return legal_move(read_cards(line), self.table.hand(0), self.games.to_beat[0])
                commands[line]()
            except EOFError:
                raise Quit from None
            except ValueError as reason:
                print(reason)
