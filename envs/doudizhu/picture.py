"""Rendering a game from above, with all hands face up."""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .auction import SILENT, Auctions
from .moves import BLACK_JOKER, N_RANKS, PASS, RED_JOKER, all_moves
from .notation import NAMES
from .rules import N_SEATS, SEAT_NAMES, Games

WIDTH, TOP, ROW = 640, 24, 112  # pixels
CARD_WIDTH, CARD_HEIGHT, CARD_STEP = 27, 36, 30
FELT, LAST_MOVE = (24, 92, 60), (255, 226, 130)
INKS = {BLACK_JOKER: (20, 20, 20), RED_JOKER: (200, 30, 30)}
BIDDER_NAMES = ("first bidder", "second bidder", "third bidder")
_font = cache(ImageFont.load_default)


def draw(games: Games, game: int, auctions: Auctions | None = None) -> np.ndarray:
    """An RGB image of one game, with each seat's last move under its hand. With `auctions`, it shows the bids too."""
    image = Image.new("RGB", (WIDTH, TOP + N_SEATS * ROW), FELT)
    pen, turn = ImageDraw.Draw(image), int(games.turns[game])
    is_in_auction = auctions is not None and not auctions.stakes[game]
    for seat, name in enumerate(BIDDER_NAMES if is_in_auction else SEAT_NAMES):
        top, is_next = TOP + seat * ROW, seat == turn % N_SEATS
        if auctions is not None and (bid := auctions.bids[game, seat]) != SILENT:
            pen.text((WIDTH - 16, top), f"bid {bid}" if bid else "did not bid", "white", _font(14), anchor="ra")
        pen.text((16, top), f"{name} to move" if is_next else name, LAST_MOVE if is_next else "white", _font(14))
        _draw_cards(pen, games.hands[game, seat], 16, top + 20, "white")
        if not (is_next or is_in_auction) and (last := turn - 1 - (turn - 1 - seat) % N_SEATS) >= 0:
            move = games.history[game, last]
            _draw_cards(pen, all_moves().cards[move], 16, top + 64, LAST_MOVE)
            if move == PASS:
                pen.text((16, top + 72), "pass", LAST_MOVE, _font(17))
    return np.array(image)


def _draw_cards(pen: ImageDraw.ImageDraw, cards: np.ndarray, left: int, top: int, colour: str | tuple) -> None:
    for index, rank in enumerate(np.repeat(np.arange(N_RANKS), cards).tolist()):
        x = left + index * CARD_STEP
        pen.rounded_rectangle((x, top, x + CARD_WIDTH, top + CARD_HEIGHT), 4, colour)
        centre = (x + CARD_WIDTH / 2, top + CARD_HEIGHT / 2)
        pen.text(centre, NAMES[rank], INKS.get(rank, (30, 40, 90)), _font(17), anchor="mm")
