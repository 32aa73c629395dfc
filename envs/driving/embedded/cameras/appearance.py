"""The cameras' materials, and the colours, light and haze that are randomised for each episode."""

import math
from enum import IntEnum

import numpy as np

from ....common.perspective import Appearance, direction

N_SHADES = 6  # of walls, of cars and of clothes


class Material(IntEnum):
    ASPHALT = 0
    SHOULDER = 1
    SIDEWALK = 2
    KERB = 3
    WHITE_PAINT = 4
    YELLOW_PAINT = 5
    GLASS = 6
    GREEN_LIGHT = 7
    YELLOW_LIGHT = 8
    RED_LIGHT = 9
    WALL = 10
    CAR = WALL + N_SHADES
    CLOTHES = CAR + N_SHADES


N_MATERIALS = Material.CLOTHES + N_SHADES
_BASE_COLOURS = np.array(
    [
        (78, 80, 86),
        (98, 98, 100),
        (176, 170, 160),
        (196, 194, 188),
        (235, 235, 235),
        (235, 200, 70),
        (40, 48, 60),
        (40, 400, 90),  # lamps are above 255, so that they stay bright in the shade
        (400, 330, 30),
        (400, 30, 30),
    ]
)


def sample_appearance(looks: Appearance, index: int, rng: np.random.Generator) -> None:
    def varied(colours: np.ndarray, brightness: float, tint: float) -> np.ndarray:
        shape = np.shape(colours)
        return colours * (1 + rng.uniform(-brightness, brightness, (*shape[:-1], 1)) + rng.uniform(-tint, tint, shape))

    daylight = np.array([1.0, 1.0, 1.0]) + rng.uniform(-0.08, 0.16) * np.array([1.0, 0.0, -1.0])  # from cold to warm
    walls = varied(np.tile([170.0, 150.0, 135.0], (N_SHADES, 1)), 0.35, 0.12)
    looks.palette[index] = daylight * np.concatenate(
        [varied(_BASE_COLOURS, 0.22, 0.04), walls, rng.uniform(20, 240, (2 * N_SHADES, 3))]
    )
    looks.floor[index] = daylight * varied(np.array([104.0, 136.0, 84.0]), 0.25, 0.15)

    bearing, elevation, overcast = rng.uniform(0, math.tau), rng.uniform(0.2, 1.4), rng.uniform() ** 2
    looks.sun[index] = 0.55 * (1 - overcast) * direction(bearing, elevation)
    looks.ambient[index] = rng.uniform(0.5, 0.8)
    looks.haze[index] = np.minimum(daylight * varied(np.array([200.0, 206.0, 214.0]), 0.15, 0.02), 255)
    blue = varied(np.array([90, 145, 215]), 0.12, 0.05)
    looks.sky[index] = overcast * 0.8 * looks.haze[index] + (1 - overcast) * blue
    looks.visibility_m[index] = math.exp(rng.uniform(math.log(50), math.log(500)))
