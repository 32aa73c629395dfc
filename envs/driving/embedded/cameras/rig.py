"""Rendering the embedded world's three cameras. They show the street and the actors, never the route."""

import math

import numpy as np

from ....common.compiling import compiled
from ....common.perspective import Appearance, Boxes, Quads, draw_views
from ....common.raster import index_shapes, shapes_near
from ...actors import Actors
from ...map.stop_lines import StopLines
from ...observation.camera_mounts import FOV_DEG, MOUNTS
from ...world import Lights, World
from .appearance import N_MATERIALS, N_SHADES, Material, sample_appearance
from .scenery import build_scenery

RANGE_M = 60.0  # twice what the birdview shows
MAX_BOXES = 1024
BODY_M, ROOF_M, WALKER_M = (0.2, 0.95), 1.5, 1.8  # heights
LAMP_UP_M, LAMP_BEYOND_M, LAMP_M = 4.0, 9.0, 0.4  # a light hangs over the junction, where a waiting car sees it


class CameraRig:
    def __init__(self, world: World) -> None:
        self.world, self.looks = world, Appearance.empty(len(world.state.town), N_MATERIALS)
        sceneries = [build_scenery(town) for town in world.towns]
        corners, materials, self._buildings = (np.concatenate(part) for part in zip(*sceneries))
        towns = np.repeat(np.arange(len(sceneries)), [len(scenery.materials) for scenery in sceneries])
        self._ground = index_shapes(corners[:, :, :2], corners[:, :, 2], materials, towns)
        self._corners = np.dstack([self._ground.corners, self._ground.heights])
        self._first_building = np.cumsum([0, *(len(scenery.buildings) for scenery in sceneries)])

    def reset(self, index: int, rng: np.random.Generator) -> None:
        sample_appearance(self.looks, index, rng)

    def draw(self, indices: np.ndarray, out: np.ndarray) -> None:
        world, boxes = self.world, Boxes(np.empty((len(indices), MAX_BOXES, 9)), np.zeros(len(indices), np.int64))
        position, yaw, towns = world.state.position[indices], world.state.yaw[indices], world.state.town[indices]
        quads = Quads(self._corners, self._ground.kinds, *shapes_near(self._ground, towns, position, RANGE_M))
        car, clothes, glass = Material.CAR.value, Material.CLOTHES.value, Material.GLASS.value
        _add_actors(boxes, indices, world.actors, car, clothes, glass, N_SHADES)
        _add_signals(boxes, indices, towns, position, world.stop_lines, world.lights, Material.GREEN_LIGHT.value)
        _add_buildings(boxes, towns, position, self._buildings, self._first_building)
        poses, fov = _poses(position, yaw), math.radians(FOV_DEG)
        draw_views(out, indices, poses, fov, quads, boxes, self.looks, position[:, 2].copy())


def _poses(position: np.ndarray, yaw: np.ndarray) -> np.ndarray:
    (ahead, right, up, turn), (x, y, z) = np.array(MOUNTS).T, position.T[:, :, None]
    cos, sin = np.cos(yaw)[:, None], np.sin(yaw)[:, None]
    yaws = yaw[:, None] + np.radians(turn)
    return np.stack([x + ahead * cos - right * sin, y + ahead * sin + right * cos, z + up, yaws, 0 * yaws], axis=-1)


@compiled
def _add(boxes: Boxes, scene: int, box: tuple[float, ...]) -> None:
    if boxes.counts[scene] < boxes.table.shape[1]:
        for column in range(9):
            boxes.table[scene, boxes.counts[scene], column] = box[column]
        boxes.counts[scene] += 1


@compiled
def _add_actors(
    boxes: Boxes, indices: np.ndarray, actors: Actors, car: int, clothes: int, glass: int, n_shades: int
) -> None:
    position, heading, extent, _, is_vehicle, is_walker = actors
    for scene, i in enumerate(indices):
        for slot in range(1, position.shape[1]):
            x, y, z = position[i, slot, 0], position[i, slot, 1], position[i, slot, 2]
            if (x - position[i, 0, 0]) ** 2 + (y - position[i, 0, 1]) ** 2 > RANGE_M**2:
                continue
            cos, sin, length, width = heading[i, slot, 0], heading[i, slot, 1], extent[i, slot, 0], extent[i, slot, 1]
            shade = float(slot % n_shades)
            if is_walker[i, slot]:
                _add(boxes, scene, (x, y, z + WALKER_M / 2, cos, sin, length, width, WALKER_M / 2, clothes + shade))
            elif is_vehicle[i, slot]:
                sill, waist = BODY_M
                body_z = z + (sill + waist) / 2
                _add(boxes, scene, (x, y, body_z, cos, sin, length, width, (waist - sill) / 2, car + shade))
                x, y, z = x - 0.12 * length * cos, y - 0.12 * length * sin, z + (waist + ROOF_M) / 2
                _add(boxes, scene, (x, y, z, cos, sin, 0.52 * length, 0.85 * width, (ROOF_M - waist) / 2, float(glass)))


@compiled
def _add_signals(
    boxes: Boxes, indices: np.ndarray, towns: np.ndarray, cars: np.ndarray, lines: StopLines, lights: Lights, green: int
) -> None:
    """Add the signals that face the ego car. A stop sign is a red board to the right of its line."""
    places, headings = lines.position, lines.heading
    for scene, i in enumerate(indices):
        first = lines.first[towns[scene]]
        for line in range(first, lines.first[towns[scene] + 1]):
            x, y, z, cos, sin = places[line, 0], places[line, 1], places[line, 2], headings[line, 0], headings[line, 1]
            distance = math.hypot(x - cars[scene, 0], y - cars[scene, 1])
            before_m = (x - cars[scene, 0]) * cos + (y - cars[scene, 1]) * sin
            if distance > RANGE_M or before_m + 2.0 < 0.8 * distance:
                continue
            if lines.is_light[line]:
                colour = green + (2.0 if lights.is_red[i, line - first] else 1.0 * lights.is_yellow[i, line - first])
                x, y = x + LAMP_BEYOND_M * cos, y + LAMP_BEYOND_M * sin
                _add(boxes, scene, (x, y, z + LAMP_UP_M, cos, sin, 0.1, LAMP_M, LAMP_M, colour))
            else:
                aside_m = lines.width_m[line] / 2 + 2 * LAMP_M
                x, y = x - aside_m * sin, y + aside_m * cos
                _add(boxes, scene, (x, y, z + 2.2, cos, sin, 0.03, LAMP_M, LAMP_M, green + 2.0))


@compiled
def _add_buildings(boxes: Boxes, towns: np.ndarray, cars: np.ndarray, buildings: np.ndarray, first: np.ndarray) -> None:
    table, counts = boxes
    for scene, town in enumerate(towns):
        for row in range(first[town], first[town + 1]):
            dx, dy = buildings[row, 0] - cars[scene, 0], buildings[row, 1] - cars[scene, 1]
            if dx**2 + dy**2 < RANGE_M**2 and counts[scene] < table.shape[1]:
                table[scene, counts[scene]] = buildings[row]
                counts[scene] += 1
