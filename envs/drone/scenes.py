"""From rooms and objects to what the renderer draws."""

import math
from typing import NamedTuple

import numpy as np

from ..common.perspective import Boxes, Looks, Quads, direction, draw_views
from .definitions import FIELD_OF_VIEW_RAD, LAUNCHER_M, START_HEIGHT_M
from .objects import N_FACES, N_SIDES, THINGS
from .rooms import MAX_BOXES, Room

_BODY, _TRIM = MAX_BOXES, MAX_BOXES + 1  # materials; box k has the material k
_FACES = np.array([thing.faces() for thing in THINGS])
_FACE_MATERIALS = np.repeat([_BODY, _BODY, _TRIM, _BODY], N_SIDES)
_LAUNCHER = np.array(LAUNCHER_M) + np.array([(0.2, -0.08, -0.3), (0.45, 0.08, -0.14)])
MAX_SPIN_RAD = 0.15  # in a step


class Staging(NamedTuple):
    """A row for each environment."""

    table: np.ndarray  # as in `Boxes`
    counts: np.ndarray
    turn: np.ndarray  # (n, 3, 3) the object's orientation. It shows in pictures, and changes no flight.
    spin: np.ndarray  # (n, 3, 3) how that changes in a step


class Scenes:
    def __init__(self, n: int) -> None:
        self.staging = Staging(np.zeros((n, MAX_BOXES, 9)), np.zeros(n, np.int64), *np.zeros((2, n, 3, 3)))
        self.looks = Looks.empty(n, MAX_BOXES + 2)
        self.looks.visibility_m[:] = 1e6

    def set_up(self, index: int, room: Room, start: np.ndarray, kind: int, rng: np.random.Generator) -> None:
        boxes = np.concatenate([room.boxes - start, _LAUNCHER[None]])
        count = self.staging.counts[index] = len(boxes)
        table = self.staging.table[index, :count]
        table[:, :3], table[:, 3], table[:, 5:8] = boxes.mean(axis=1), 1.0, (boxes[:, 1] - boxes[:, 0]) / 2
        table[:, 8] = np.arange(count)
        self.staging.turn[index], self.staging.spin[index] = _rotation(math.pi, rng), _rotation(MAX_SPIN_RAD, rng)

        palette, tint = self.looks.palette[index], rng.uniform(0.92, 1.08, 3)
        palette[: count - 1], palette[count - 1] = tint * room.colours, 70
        palette[_BODY], palette[_TRIM] = tint * THINGS[kind].colour, tint * THINGS[kind].trim
        bearing, elevation = rng.uniform((0, 0.2), (math.tau, 1.0))
        self.looks.sun[index], self.looks.ambient[index] = 0.4 * direction(bearing, elevation), rng.uniform(0.6, 0.85)

    def tumble(self, indices: np.ndarray) -> None:
        self.staging.turn[indices] = self.staging.turn[indices] @ self.staging.spin[indices]

    def draw(
        self, images: np.ndarray, indices: np.ndarray, poses: np.ndarray, kinds: np.ndarray, centres: np.ndarray
    ) -> None:
        """`poses` (5 numbers), and the objects' `kinds` and `centres`, have a row for each of `indices`."""
        n = len(indices)
        corners = _FACES[kinds].reshape(n, -1, 3) @ self.staging.turn[indices] + centres[:, None]
        faces = np.arange(n * N_FACES)
        quads = Quads(corners.reshape(-1, 4, 3), np.tile(_FACE_MATERIALS, n), np.arange(n + 1) * N_FACES, faces)
        boxes = Boxes(self.staging.table[indices], self.staging.counts[indices])
        floors = np.full(n, -START_HEIGHT_M)
        draw_views(images, indices, poses[:, None].copy(), FIELD_OF_VIEW_RAD, quads, boxes, self.looks, floors)


def _rotation(most_rad: float, rng: np.random.Generator) -> np.ndarray:
    """About any axis, by Rodrigues' formula."""
    axis, angle = rng.normal(size=3), rng.uniform(0, most_rad)
    x, y, z = axis / np.linalg.norm(axis)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross
