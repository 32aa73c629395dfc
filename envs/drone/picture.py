"""Rendering for videos: the camera's frame beside a side view from the drone's right."""

import math

import numpy as np
from PIL import Image, ImageDraw

from .definitions import BODY_RADIUS_M, FIELD_OF_VIEW_RAD, START_HEIGHT_M, STEP_S
from .objects import NAMES, OBJECTS
from .physics import BASKET

HEIGHT, SIDE_WIDTH = 384, 576
PIXELS_PER_M = 112
ORIGIN = (HEIGHT + 250, HEIGHT - 16 - START_HEIGHT_M * PIXELS_PER_M)  # the drone's start
ROTORS_M = np.array([0.235, 0.185, 0.04])  # half their extent
ZOOM = 2  # the side view is drawn this many times larger and scaled down, for smooth edges
PAPER, SOLID, FAINT, INK = (246, 244, 238), (150, 146, 140), (228, 225, 218), (50, 54, 62)
TRUE_PATH, FORECAST, PLAN = (30, 140, 70), (225, 60, 50), (40, 100, 225)


def _pixels(points: np.ndarray, scale: int = 1) -> list[tuple[float, float]]:
    return [(scale * (ORIGIN[0] + PIXELS_PER_M * x), scale * (ORIGIN[1] - PIXELS_PER_M * z)) for x, _, z in points]


def _corners(low: np.ndarray, high: np.ndarray) -> tuple[float, float, float, float]:
    (left, bottom), (right, top) = _pixels(np.array([low, high]), ZOOM)
    return left, top, right, bottom


def draw_picture(frame: np.ndarray, paths: np.ndarray, pose: np.ndarray, solids: np.ndarray, name: str) -> np.ndarray:
    """`paths` is (steps, 2, 3): the drone's and the object's positions. Boxes beside the drone's plane are faint."""
    canvas = Image.new("RGB", (ZOOM * (HEIGHT + SIDE_WIDTH), ZOOM * HEIGHT), PAPER)
    pen, (drone, thrown) = ImageDraw.Draw(canvas), paths[-1]
    is_cut = (solids[:, 0, 1] < drone[1] + BODY_RADIUS_M) & (solids[:, 1, 1] > drone[1] - BODY_RADIUS_M)
    is_side_wall = np.ptp(solids[:, :, 0], axis=1) > np.ptp(solids[:, :, 1], axis=1) + 4
    for chosen, colour in ((~is_cut, FAINT), (is_cut, SOLID)):
        for low, high in solids[chosen & ~is_side_wall]:
            pen.rectangle(_corners(low, high), colour)

    yaw, pitch = pose[3:]
    for edge in (pitch - FIELD_OF_VIEW_RAD / 2, pitch + FIELD_OF_VIEW_RAD / 2):
        ray = 0.6 * np.array([math.cos(yaw) * math.cos(edge), 0, math.sin(edge)])
        pen.line(_pixels(np.array([pose[:3], pose[:3] + ray]), ZOOM), SOLID, ZOOM)
    pen.line(_pixels(paths[:, 0], ZOOM), SOLID, ZOOM)
    pen.line(_pixels(paths[:, 1], ZOOM), TRUE_PATH, 2 * ZOOM)
    pen.ellipse(_corners(drone - BODY_RADIUS_M, drone + BODY_RADIUS_M), outline=INK, width=ZOOM)
    pen.rounded_rectangle(_corners(drone - ROTORS_M, drone + ROTORS_M), 4 * ZOOM, INK)
    left, top, right, bottom = _corners(*(drone + BASKET))
    pen.line([(left, top), (left, bottom), (right, bottom), (right, top)], INK, 2 * ZOOM)
    kind = OBJECTS[NAMES.index(name)]
    pen.ellipse(_corners(thrown - kind.radius_m, thrown + kind.radius_m), kind.colour, INK, ZOOM)

    picture = canvas.reduce(ZOOM)
    picture.paste(Image.fromarray(frame.transpose(1, 2, 0)).resize((HEIGHT, HEIGHT), Image.Resampling.NEAREST))
    _label(picture, 0, f"{name.replace('_', ' ')}, {STEP_S * (len(paths) - 1):.2f} s", INK)
    _label(picture, 1, "true path", TRUE_PATH)
    return np.array(picture)


def with_plan(picture: np.ndarray, forecast: np.ndarray, plan: np.ndarray) -> np.ndarray:
    """Return the picture with the object's forecast path and the drone's planned path, both (steps, 3)."""
    image = Image.fromarray(picture)
    pen = ImageDraw.Draw(image)
    for line, (points, name, colour) in enumerate(((forecast, "forecast", FORECAST), (plan, "plan", PLAN)), 2):
        for x, y in _pixels(points):
            if x > HEIGHT + 2:
                pen.ellipse((x - 2, y - 2, x + 2, y + 2), colour)
        _label(image, line, name, colour)
    return np.array(image)


def _label(image: Image.Image, line: int, text: str, colour: tuple[int, int, int]) -> None:
    position = HEIGHT + 10, 6 + 16 * line
    ImageDraw.Draw(image).text(position, text, colour, stroke_width=2, stroke_fill=PAPER, font_size=13)
