"""A town's static scenery for the cameras: ground, marks and kerbs as faces, and buildings as boxes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ....common.ground import heights_under
from ...map import surfaces
from ...map.network import TO_CARLA, distances_along
from ...map.opendrive.roads import Road, Section, Slices
from ...map.surfaces import SAMPLE_M, TOLERANCE_M, SurfaceKind
from ...map.towns import Town
from .appearance import N_SHADES, Material

KERB_M = 0.15
SUNK_M = 0.02  # shoulders lie below the lanes that cross them in a junction, and paint lies above
PAINT_WIDTH_M = 0.15
DASH_M = 3.0  # the length of a dash, and of the gap after it
FRONTAGE_M = 14.0  # the length of street for each building
BUILDING_CHANCE = 0.8
SETBACK_M, LENGTH_M, DEPTH_M, HEIGHT_M = (0.6, 5.0), (7.0, 13.5), (6.0, 10.0), (3.0, 14.0)
_FOOTPRINT = np.stack(np.meshgrid(*[np.linspace(-1.05, 1.05, 7)] * 2), axis=-1).reshape(-1, 2)
_GROUND = {
    SurfaceKind.DRIVING: (Material.ASPHALT, 0.0),
    SurfaceKind.PAVED: (Material.SHOULDER, -SUNK_M),
    SurfaceKind.RAISED: (Material.SIDEWALK, KERB_M),
}
_UP = np.array([0.0, 0.0, 1.0])
_Strip = tuple[np.ndarray, np.ndarray, Material]  # the points of its two sides


class Scenery(NamedTuple):
    corners: np.ndarray  # (n, 4, 3) in CARLA's frame
    materials: np.ndarray
    buildings: np.ndarray  # (m, 9), in the format of `Boxes`


def build_scenery(town: Town) -> Scenery:
    """Town files have no buildings, so they are generated from a fixed seed. Cars cannot hit them."""
    rng, strips, buildings = np.random.default_rng(0), [], [np.empty((0, 9))]
    for road in town.road_map.roads.values():
        for section in road.sections:
            s = surfaces.samples_of(section)
            slices = road.slices(section, s)
            strips += [*_lanes(section, slices), *_paint(road, section, slices, s)]
            if road.junction is None:
                buildings += _buildings(slices, rng)
    corners = [_faces(left * TO_CARLA, right * TO_CARLA) for left, right, _ in strips]
    materials = np.repeat([material for *_, material in strips], [len(faces) for faces in corners])
    return Scenery(np.concatenate(corners), materials, _off_the_streets(np.concatenate(buildings), town))


def _faces(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    cuts = surfaces.straight_cuts(left, right)
    return np.stack([left[cuts[:-1]], left[cuts[1:]], right[cuts[1:]], right[cuts[:-1]]], axis=1)


def _lanes(section: Section, slices: Slices) -> Iterator[_Strip]:
    for lane in section.lanes.values():
        if slices.width(lane.id).max() > TOLERANCE_M:
            material, height_m = _GROUND[surfaces.kind_of(lane)]
            inner, outer = (slices.points(border) + height_m * _UP for border in slices.borders[lane.id])
            yield inner, outer, material
            if material == Material.SIDEWALK:
                yield inner, inner - (KERB_M + SUNK_M) * _UP, Material.KERB
                if lane.type == "median":
                    yield outer, outer - (KERB_M + SUNK_M) * _UP, Material.KERB


def _paint(road: Road, section: Section, slices: Slices, s: np.ndarray) -> Iterator[_Strip]:
    for lane in section.lanes.values():
        for start, end, mark in surfaces.marks_of(road, section, lane):
            border = slices.borders[lane.id][1]
            left, right = (slices.points(border + side * PAINT_WIDTH_M / 2) + SUNK_M * _UP for side in (1, -1))
            material = Material.YELLOW_PAINT if mark.colour == "yellow" else Material.WHITE_PAINT
            dashes = [(begin, min(begin + DASH_M, end)) for begin in np.arange(start, end, 2 * DASH_M)]
            for begin, until in [(start, end)] if "solid" in mark.type else dashes:
                if (inside := (s > begin - SAMPLE_M) & (s < until + SAMPLE_M)).sum() > 1:
                    yield left[inside], right[inside], material


def _buildings(slices: Slices, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Yield a row of buildings along each side of a lane section."""
    for side in (1, -1):
        edge = slices.points(slices.borders[max(slices.borders, key=lambda lane: side * lane)][1])
        along = distances_along(edge)
        count = round(along[-1] / FRONTAGE_M)
        places = np.searchsorted(along, (np.arange(count) + 0.5) * along[-1] / max(count, 1))
        places = places[rng.uniform(size=count) < BUILDING_CHANCE]
        low, high = zip(SETBACK_M, LENGTH_M, DEPTH_M, HEIGHT_M)
        setback, length, depth, height = rng.uniform(low, high, (len(places), 4)).T
        outwards = side * slices.leftwards[places] * TO_CARLA
        centres = edge[places] * TO_CARLA + (setback + depth / 2)[:, None] * outwards + height[:, None] / 2 * _UP
        shades = Material.WALL + rng.integers(N_SHADES, size=len(places))
        yield np.column_stack([centres, outwards[:, :2], depth / 2, length / 2, height / 2, shades])


def _off_the_streets(buildings: np.ndarray, town: Town) -> np.ndarray:
    ahead, aside = (_FOOTPRINT[None] * buildings[:, None, 5:7]).transpose(2, 0, 1)
    x, y, z, cos, sin = buildings[:, :5, None].transpose(1, 0, 2)
    points = np.stack([x + ahead * cos - aside * sin, y + ahead * sin + aside * cos, z + 0 * ahead], axis=-1)
    points, ground = points.reshape(-1, 3), surfaces.index_towns([town.surfaces])
    heights = heights_under(points, np.zeros(len(points), np.int64), ground, np.ones(len(SurfaceKind), bool))
    return buildings[np.isinf(heights).reshape(len(buildings), len(_FOOTPRINT)).all(axis=1)]
