"""The twenty thrown objects. Masses are from Visual Reaction; sizes, drag, restitution and colours are our own."""

import math
from typing import NamedTuple

import numpy as np

Colour = tuple[int, int, int]
# Five rings from the bottom up, each a radius and a height as fractions of the half size.
Profile = tuple[tuple[float, float], ...]

BALL: Profile = ((0, -1), (0.8, -0.65), (1, 0), (0.8, 0.65), (0, 1))
DRUM: Profile = ((0, -1), (1, -1), (1, 0.2), (1, 1), (0, 1))
BOX: Profile = ((0, -1), (1, -1), (1, 0.4), (1, 1), (0, 1))  # its rings are square
FLASK: Profile = ((0, -1), (1, -1), (1, 0.3), (0.35, 1), (0, 1))
BOWL: Profile = ((0, -1), (0.55, -1), (0.9, 0), (1, 1), (0, -0.5))
N_SIDES = 8
N_FACES = 4 * N_SIDES


class ObjectType(NamedTuple):
    """A kind of thrown object. It collides as a sphere, but is drawn in the shape of its profile."""

    name: str
    mass_kg: float
    half_size_m: tuple[float, float, float]
    drag_per_s: float
    restitution: float
    profile: Profile
    colour: Colour
    trim: Colour

    @property
    def radius_m(self) -> float:
        return sum(self.half_size_m) / 3

    def faces(self) -> np.ndarray:
        """The corners of its faces relative to its centre, (N_FACES, 4, 3), ring by ring."""
        turns = np.arange(N_SIDES + 1) * math.tau / N_SIDES
        outline = np.stack([np.cos(turns), np.sin(turns)], axis=1)
        if self.profile == BOX:
            outline /= np.abs(outline).max(axis=1, keepdims=True)
        rings = np.array([[(*(radius * point), height) for point in outline] for radius, height in self.profile])
        corners = np.stack([rings[:-1, :-1], rings[:-1, 1:], rings[1:, 1:], rings[1:, :-1]], axis=2)
        return corners.reshape(N_FACES, 4, 3) * self.half_size_m


OBJECTS = (
    ObjectType("apple", 0.2, (0.045, 0.045, 0.045), 0.1, 0.25, BALL, (190, 30, 35), (200, 70, 40)),
    ObjectType("candle", 0.2, (0.035, 0.035, 0.08), 0.15, 0.15, DRUM, (235, 225, 190), (240, 200, 120)),
    ObjectType("glass_bottle", 0.2, (0.04, 0.04, 0.13), 0.1, 0.2, FLASK, (40, 120, 70), (30, 90, 55)),
    ObjectType("newspaper", 0.2, (0.14, 0.09, 0.015), 0.5, 0.02, BOX, (205, 205, 200), (70, 70, 75)),
    ObjectType("toilet_paper", 0.2, (0.055, 0.055, 0.055), 0.4, 0.15, DRUM, (245, 245, 245), (225, 225, 240)),
    ObjectType("tissue_box", 0.35, (0.11, 0.06, 0.045), 0.3, 0.1, BOX, (90, 160, 210), (240, 240, 245)),
    ObjectType("cup", 0.4, (0.045, 0.045, 0.06), 0.1, 0.2, BOWL, (230, 190, 50), (240, 215, 110)),
    ObjectType("salt_shaker", 0.4, (0.03, 0.03, 0.055), 0.05, 0.25, FLASK, (230, 230, 235), (110, 115, 125)),
    ObjectType("soap_bottle", 0.4, (0.045, 0.03, 0.09), 0.1, 0.3, FLASK, (220, 110, 170), (240, 235, 240)),
    ObjectType("bowl", 0.47, (0.1, 0.1, 0.04), 0.25, 0.2, BOWL, (50, 80, 170), (225, 230, 240)),
    ObjectType("lettuce", 0.47, (0.09, 0.09, 0.08), 0.2, 0.1, BALL, (110, 185, 70), (150, 205, 90)),
    ObjectType("book", 0.5, (0.12, 0.085, 0.02), 0.3, 0.05, BOX, (130, 35, 45), (235, 225, 200)),
    ObjectType("basketball", 0.6, (0.12, 0.12, 0.12), 0.1, 0.8, BALL, (225, 110, 35), (200, 90, 30)),
    ObjectType("bread", 0.7, (0.14, 0.07, 0.06), 0.15, 0.1, BALL, (200, 150, 85), (160, 100, 50)),
    ObjectType("alarm_clock", 0.8, (0.085, 0.045, 0.05), 0.05, 0.2, BOX, (35, 35, 40), (220, 50, 40)),
    ObjectType("mug", 1.0, (0.05, 0.05, 0.055), 0.05, 0.15, DRUM, (40, 150, 160), (235, 240, 240)),
    ObjectType("statue", 1.0, (0.05, 0.05, 0.15), 0.05, 0.1, FLASK, (150, 115, 55), (185, 150, 70)),
    ObjectType("toaster", 1.0, (0.13, 0.08, 0.09), 0.05, 0.15, BOX, (175, 180, 188), (45, 45, 50)),
    ObjectType("vase", 1.0, (0.075, 0.075, 0.14), 0.05, 0.1, FLASK, (110, 60, 150), (150, 110, 190)),
    ObjectType("watering_can", 1.0, (0.13, 0.08, 0.11), 0.2, 0.25, DRUM, (45, 125, 95), (60, 150, 115)),
)
NAMES = tuple(entry.name for entry in OBJECTS)
UNSEEN = ("basketball", "bowl", "bread", "candle", "watering_can")
GROUPS = {"all": NAMES, "seen": tuple(name for name in NAMES if name not in UNSEEN), "unseen": UNSEEN}
