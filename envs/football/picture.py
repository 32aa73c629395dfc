"""Rendering a match from above, without a display."""

import numpy as np
from PIL import Image, ImageDraw

from .scene import NOBODY, Scene
from .zones import HALF_WIDTH, X_M, Y_M

PIXELS_PER_M, SIZE, CENTRE = 6, (720, 496), (360, 260)
GOAL_HALF_WIDTH, BOX_M, GOAL_AREA_M, CIRCLE_M = 0.044, (16.5, 20.15), (5.5, 9.15), 9.15
GRASS, LINES, SHIRTS = "#2e6b3a", "#cfe3d2", ("#ffd23f", "#4aa8ff")
MODES = ("", "kick-off", "goal kick", "free kick", "corner", "throw-in", "penalty")


def draw(scene: Scene, n_steps: int) -> np.ndarray:
    """The left side is yellow. A ring marks each controlled player, and the ball grows as it rises."""
    image = Image.new("RGB", SIZE, GRASS)
    pen = ImageDraw.Draw(image)
    _mark_pitch(pen)
    for team, controlled, shirt in zip(scene.teams, scene.controlled, SHIRTS):
        for index, (x, y, dx, dy, _, has_card, is_present, _) in enumerate(team.tolist()):
            if is_present:
                pen.line([_pixel(x, y), _pixel(x + 3 * dx, y + 3 * dy)], shirt, 2)
                pen.ellipse(_around(x, y, 6), shirt, "red" if has_card else "black")
                if index == controlled != NOBODY:
                    pen.ellipse(_around(x, y, 11), outline=shirt, width=2)
    x, y, height_m = scene.ball[:3].tolist()
    pen.ellipse(_around(x, y, 4 + 0.6 * max(height_m, 0)), "white", "black")
    clock = f"{max(n_steps - scene.steps_left, 0) / 10:.1f} s"
    pen.text((CENTRE[0], 34), "{} : {}".format(*scene.score), "white", anchor="mm", font_size=20)
    pen.text((SIZE[0] - 34, 36), f"{MODES[scene.mode]}   {clock}", "white", anchor="rm", font_size=13)
    return np.array(image)


def _mark_pitch(pen: ImageDraw.ImageDraw) -> None:
    def box(x: float, other_x: float, half_width: float) -> None:
        corners = [_pixel(min(x, other_x), -half_width), _pixel(max(x, other_x), half_width)]
        pen.rectangle(corners, outline=LINES)

    pen.ellipse(_around(0, 0, CIRCLE_M * PIXELS_PER_M), outline=LINES)
    for end in (-1, 1):
        box(0, end, HALF_WIDTH)
        box(end, 1.04 * end, GOAL_HALF_WIDTH)
        for depth_m, half_width_m in (BOX_M, GOAL_AREA_M):
            box(end, end * (1 - depth_m / X_M), half_width_m / Y_M)


def _pixel(x: float, y: float) -> tuple[float, float]:
    return CENTRE[0] + x * X_M * PIXELS_PER_M, CENTRE[1] + y * Y_M * PIXELS_PER_M


def _around(x: float, y: float, radius: float) -> tuple[float, float, float, float]:
    column, row = _pixel(x, y)
    return column - radius, row - radius, column + radius, row + radius
