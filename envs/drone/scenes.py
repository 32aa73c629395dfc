"""Building the renderer's scenes from rooms and thrown objects."""

import math
from typing import NamedTuple

import numpy as np

from ..common.perspective import Appearance, Boxes, Quads, direction, draw_views
from .definitions import FIELD_OF_VIEW_RAD, LAUNCHER_M, START_HEIGHT_M
from .objects import N_FACES, N_SIDES, OBJECTS
from .rooms import MAX_BOXES, Room

_BODY, _TRIM = MAX_BOXES, MAX_BOXES + 1  # materials; box k has the material k
_FACES = np.array([entry.faces() for entry in OBJECTS])
_FACE_MATERIALS = np.repeat([_BODY, _BODY, _TRIM, _BODY], N_SIDES)
_LAUNCHER = np.array(LAUNCHER_M) + np.array([(0.2, -0.08, -0.3), (0.45, 0.08, -0.14)])
MAX_SPIN_RAD = 0.15  # in a step


class SceneState(NamedTuple):
    """The boxes to draw and the object's rotation, one row per environment."""

    table: np.ndarray  # as in `Boxes`
    counts: np.ndarray
    turn: np.ndarray  # (n, 3, 3) the object's orientation, which is drawn but does not affect its flight
    spin: np.ndarray  # (n, 3, 3) its rotation per step


class Scenes:
    def __init__(self, n: int) -> None:
        self.state = SceneState(np.zeros((n, MAX_BOXES, 9)), np.zeros(n, np.int64), *np.zeros((2, n, 3, 3)))
        self.looks = Appearance.empty(n, MAX_BOXES + 2)
        self.looks.visibility_m[:] = 1e6

    def set_up(self, index: int, room: Room, start: np.ndarray, kind: int, rng: np.random.Generator) -> None:
        boxes = np.concatenate([room.boxes - start, _LAUNCHER[None]])
        count = self.state.counts[index] = len(boxes)
        table = self.state.table[index, :count]
        table[:, :3], table[:, 3], table[:, 5:8] = boxes.mean(axis=1), 1.0, (boxes[:, 1] - boxes[:, 0]) / 2
        table[:, 8] = np.arange(count)
        self.state.turn[index], self.state.spin[index] = _rotation(math.pi, rng), _rotation(MAX_SPIN_RAD, rng)

        palette, tint = self.looks.palette[index], rng.uniform(0.92, 1.08, 3)
        palette[: count - 1], palette[count - 1] = tint * room.colours, 70
        palette[_BODY], palette[_TRIM] = tint * OBJECTS[kind].colour, tint * OBJECTS[kind].trim
        bearing, elevation = rng.uniform((0, 0.2), (math.tau, 1.0))
        self.looks.sun[index], self.looks.ambient[index] = 0.4 * direction(bearing, elevation), rng.uniform(0.6, 0.85)

    def rotate_objects(self, indices: np.ndarray) -> None:
        self.state.turn[indices] = self.state.turn[indices] @ self.state.spin[indices]

    def draw(
        self, images: np.ndarray, indices: np.ndarray, poses: np.ndarray, kinds: np.ndarray, centres: np.ndarray
    ) -> None:
        """Render into `images`. `poses`, and the objects' `kinds` and `centres`, have one row per index."""
        n = len(indices)
        corners = _FACES[kinds].reshape(n, -1, 3) @ self.state.turn[indices] + centres[:, None]
        faces = np.arange(n * N_FACES)
        quads = Quads(corners.reshape(-1, 4, 3), np.tile(_FACE_MATERIALS, n), np.arange(n + 1) * N_FACES, faces)
        boxes = Boxes(self.state.table[indices], self.state.counts[indices])
        floors = np.full(n, -START_HEIGHT_M)
        draw_views(images, indices, poses[:, None].copy(), FIELD_OF_VIEW_RAD, quads, boxes, self.looks, floors)


def _rotation(max_rad: float, rng: np.random.Generator) -> np.ndarray:
    """A rotation matrix about a random axis, by Rodrigues' formula."""
    axis, angle = rng.normal(size=3), rng.uniform(0, max_rad)
    x, y, z = axis / np.linalg.norm(axis)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + math.sin(angle) * cross + (1 - math.cos(angle)) * cross @ cross
