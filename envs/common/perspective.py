"""A compiled software renderer: pinhole cameras that draw quadrilaterals and boxes.

At zero yaw, x is forwards, y right and z up. Positive yaw turns right, and positive pitch looks up. Faces are
flat-shaded by one sun, and fade into haze with depth. A pixel is the mean of four samples.
"""

import math
from typing import NamedTuple

import numpy as np

from .compiling import compiled

NEAR_M = 0.1
SAMPLES = 2  # along each side of a pixel
SKY_RISE = 2.0  # the sky is free of haze above the elevation whose tangent is 1 / SKY_RISE


class Quads(NamedTuple):
    """Flat, convex, two-sided quadrilaterals. Scene j draws those with the indices `rows[first[j]:first[j + 1]]`."""

    corners: np.ndarray  # (m, 4, 3), m
    materials: np.ndarray  # (m,)
    first: np.ndarray
    rows: np.ndarray


class Boxes(NamedTuple):
    """Upright boxes. Scene j draws the first `counts[j]` rows of `table[j]`."""

    table: np.ndarray  # (n, m, 9): centre; cosine and sine of the heading; half length, width and height; material
    counts: np.ndarray


class Appearance(NamedTuple):
    """Colours and lighting, one row per environment. Colours are RGB from 0 to 255."""

    palette: np.ndarray  # (n, n_materials, 3)
    sun: np.ndarray  # (n, 3) direction to the sun, scaled by the brightness that it adds to a face turned to it
    ambient: np.ndarray  # (n,) the brightness of a face in the shade
    sky: np.ndarray  # (n, 3)
    haze: np.ndarray  # (n, 3)
    visibility_m: np.ndarray  # (n,) the depth at which a face is half haze
    floor: np.ndarray  # (n, 3) colour of the infinite ground plane, drawn behind everything else

    @classmethod
    def empty(cls, n: int, n_materials: int) -> "Appearance":
        return cls(*(np.zeros((n, *shape)) for shape in ((n_materials, 3), (3,), (), (3,), (3,), (), (3,))))


def direction(bearing_rad: float, elevation_rad: float) -> np.ndarray:
    """A unit vector (3,). The bearing is measured like a yaw."""
    level = math.cos(elevation_rad)
    return np.array([level * math.cos(bearing_rad), level * math.sin(bearing_rad), math.sin(elevation_rad)])


@compiled
def _pack(red: float, green: float, blue: float) -> int:
    return int(min(red + 0.5, 255.0)) | int(min(green + 0.5, 255.0)) << 8 | int(min(blue + 0.5, 255.0)) << 16


@compiled
def _add_box(box: np.ndarray, corners: np.ndarray, materials: np.ndarray, count: int) -> None:
    """Write a box's six faces from row `count` on, each wound so that `_normal` points outwards."""
    for axis in range(3):
        for side in (-1.0, 1.0):
            for corner in range(4):
                a, b = (1.0 if 0 < corner < 3 else -1.0), side * (1.0 if corner > 1 else -1.0)
                ahead, aside, up = (side, a, b) if axis == 0 else (b, side, a) if axis == 1 else (a, b, side)
                corners[count, corner, 0] = box[0] + ahead * box[5] * box[3] - aside * box[6] * box[4]
                corners[count, corner, 1] = box[1] + ahead * box[5] * box[4] + aside * box[6] * box[3]
                corners[count, corner, 2] = box[2] + up * box[7]
            materials[count] = int(box[8])
            count += 1


@compiled
def _normal(points: np.ndarray) -> tuple[float, float, float]:
    """A face's unnormalised normal: the cross product of its diagonals, which works for triangles too."""
    ax, ay, az = points[2, 0] - points[0, 0], points[2, 1] - points[0, 1], points[2, 2] - points[0, 2]
    bx, by, bz = points[3, 0] - points[1, 0], points[3, 1] - points[1, 1], points[3, 2] - points[1, 2]
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


@compiled
def _background(
    colours: np.ndarray, looks: Appearance, i: int, pitch: float, focal: float, above_floor_m: float
) -> None:
    height, cos, sin = len(colours), math.cos(pitch), math.sin(pitch)
    lit, haze = looks.ambient[i] + max(looks.sun[i, 2], 0.0), looks.haze[i]
    for row in range(height):
        rise = sin + cos * (height / 2 - row - 0.5) / focal  # height gained by this row's rays per metre of depth
        if rise >= 0:
            colour, brightness, clear = looks.sky[i], 1.0, min(SKY_RISE * rise, 1.0)
        else:
            colour, brightness, clear = looks.floor[i], lit, 1 / (1 - above_floor_m / rise / looks.visibility_m[i])
        colours[row] = _pack(
            haze[0] + clear * (min(colour[0] * brightness, 255.0) - haze[0]),
            haze[1] + clear * (min(colour[1] * brightness, 255.0) - haze[1]),
            haze[2] + clear * (min(colour[2] * brightness, 255.0) - haze[2]),
        )


@compiled
def _outline(points: np.ndarray, edges: np.ndarray, width: int, focal: float) -> tuple[int, int]:
    """Clip a face at the near plane, write its two edges per row into `edges`, and return the range of rows."""
    height = len(edges)
    top, bottom = height, 0
    first_x = first_y = last_x = last_y = math.nan
    for step in range(9):  # each corner, then the clip point after it; step 8 closes the outline
        k, following = (step // 2) & 3, (step // 2 + 1) & 3
        if step == 8:
            x, y = first_x, first_y
        elif step & 1 == 0 and points[k, 0] >= NEAR_M:
            x, y = width / 2 + focal * points[k, 1] / points[k, 0], height / 2 - focal * points[k, 2] / points[k, 0]
        elif step & 1 == 1 and (points[k, 0] >= NEAR_M) != (points[following, 0] >= NEAR_M):
            share = (NEAR_M - points[k, 0]) / (points[following, 0] - points[k, 0])
            x = width / 2 + focal / NEAR_M * (points[k, 1] + share * (points[following, 1] - points[k, 1]))
            y = height / 2 - focal / NEAR_M * (points[k, 2] + share * (points[following, 2] - points[k, 2]))
        else:
            continue
        if math.isnan(first_x):
            first_x, first_y = x, y
        else:
            start, end = max(math.ceil(min(y, last_y) - 0.5), 0), min(math.ceil(max(y, last_y) - 0.5), height)
            if start < end:
                slope, side = (x - last_x) / (y - last_y), 1 if y > last_y else 0
                for row in range(start, end):
                    edges[row, side] = last_x + (row + 0.5 - last_y) * slope
                top, bottom = min(top, start), max(bottom, end)
        last_x, last_y = x, y
    return top, bottom


@compiled
def _draw_face(
    colours: np.ndarray, z_buffer: np.ndarray, edges: np.ndarray, points: np.ndarray, focal: float, colour: int
) -> None:
    """`points` is (4, 3) in the camera's frame. The z-buffer holds 1 / depth, which is linear across the image."""
    height, width = colours.shape
    top, bottom = _outline(points, edges, width, focal)
    if top >= bottom:
        return
    ahead, aside, up = _normal(points)
    offset = 0.0
    for corner in range(4):
        offset += (ahead * points[corner, 0] + aside * points[corner, 1] + up * points[corner, 2]) / 4
    per_column = np.float32(aside / (focal * offset))
    for row in range(top, bottom):
        left = max(math.ceil(min(edges[row, 0], edges[row, 1]) - 0.5), 0)
        right = max(min(math.ceil(max(edges[row, 0], edges[row, 1]) - 0.5), width), 0)
        base = np.float32((ahead + (aside * (0.5 - width / 2) + up * (height / 2 - row - 0.5)) / focal) / offset)
        for column in range(np.uint32(left), np.uint32(right)):  # unsigned, or the loop is not vectorised
            near = base + per_column * np.float32(column)
            if near > z_buffer[row, column]:
                z_buffer[row, column], colours[row, column] = near, colour


@compiled
def _resolve(image: np.ndarray, colours: np.ndarray, z_buffer: np.ndarray, haze: np.ndarray, range_m: float) -> None:
    """Add haze to the faces drawn over the background, and average the samples of each pixel into `image`."""
    _, height, width = image.shape
    sums, clear = np.empty(SAMPLES * width, np.float32), np.empty((SAMPLES, SAMPLES * width), np.float32)
    density = np.float32(1 / range_m)
    for row in range(height):
        for sample in range(SAMPLES):
            for column in range(SAMPLES * width):
                near = z_buffer[SAMPLES * row + sample, column]
                clear[sample, column] = near / (near + density) if near > 0 else np.float32(1)
        for channel in range(3):
            haze_value, shift = np.float32(haze[channel]), np.int32(8 * channel)
            sums[:] = 0
            for sample in range(SAMPLES):
                for column in range(SAMPLES * width):
                    value = np.float32(np.int32(colours[SAMPLES * row + sample, column] >> shift & 255))
                    sums[column] += haze_value + clear[sample, column] * (value - haze_value)
            for column in range(width):
                total = np.float32(0)
                for sample in range(SAMPLES):
                    total += sums[np.uint32(SAMPLES * column + sample)]
                image[channel, row, column] = np.int32(total * np.float32(1 / SAMPLES**2) + np.float32(0.5))


@compiled
def _scene_faces(quads: Quads, boxes: Boxes, scene: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the corners and materials of a scene's faces, and the number of two-sided faces, which come first."""
    rows = quads.rows[quads.first[scene] : quads.first[scene + 1]]
    n_faces = len(rows) + 6 * boxes.counts[scene]
    corners, materials = np.empty((n_faces, 4, 3)), np.empty(n_faces, np.int64)
    for face, row in enumerate(rows):
        materials[face] = quads.materials[row]
        for corner in range(4):
            for axis in range(3):
                corners[face, corner, axis] = quads.corners[row, corner, axis]
    for box in range(boxes.counts[scene]):
        _add_box(boxes.table[scene, box], corners, materials, len(rows) + 6 * box)
    return corners, materials, len(rows)


@compiled
def draw_views(
    images: np.ndarray,
    indices: np.ndarray,
    poses: np.ndarray,
    fov_rad: float,
    quads: Quads,
    boxes: Boxes,
    looks: Appearance,
    floors_m: np.ndarray,
) -> None:
    """Draw scene j into `images[indices[j]]`, with that environment's row of `looks`.

    :param images: uint8 (n_envs, 3 * n_cameras, height, width): red, green and blue of each camera in turn.
    :param poses: (n_scenes, n_cameras, 5): x, y, z, yaw and pitch.
    :param fov_rad: the horizontal field of view.
    :param floors_m: (n_scenes,) the height of the ground plane.
    """
    height, width = SAMPLES * images.shape[2], SAMPLES * images.shape[3]
    spread = math.tan(fov_rad / 2)
    focal = width / 2 / spread
    colours, z_buffer = np.empty((height, width), np.int32), np.empty((height, width), np.float32)
    points, edges = np.empty((4, 3)), np.empty((height, 2))
    for scene, i in enumerate(indices):
        corners, materials, n_two_sided = _scene_faces(quads, boxes, scene)
        palette, sun = looks.palette[i], looks.sun[i]
        for camera in range(poses.shape[1]):
            x, y, z, yaw, pitch = poses[scene, camera]
            cos, sin, pitch_cos, pitch_sin = math.cos(yaw), math.sin(yaw), math.cos(pitch), math.sin(pitch)
            sun_level, sun_aside = sun[0] * cos + sun[1] * sin, sun[1] * cos - sun[0] * sin
            sun_ahead, sun_up = sun_level * pitch_cos + sun[2] * pitch_sin, sun[2] * pitch_cos - sun_level * pitch_sin
            _background(colours, looks, i, pitch, focal, max(z - floors_m[scene], 0.0))
            z_buffer[:] = 0
            for face in range(len(corners)):
                n_left = n_right = n_behind = 0
                for corner in range(4):
                    dx, dy = corners[face, corner, 0] - x, corners[face, corner, 1] - y
                    dz = corners[face, corner, 2] - z
                    level, aside = dx * cos + dy * sin, dy * cos - dx * sin
                    depth = level * pitch_cos + dz * pitch_sin
                    up = dz * pitch_cos - level * pitch_sin
                    points[corner, 0], points[corner, 1], points[corner, 2] = depth, aside, up
                    n_left += aside < -spread * depth
                    n_right += aside > spread * depth
                    n_behind += depth < NEAR_M
                if n_left == 4 or n_right == 4 or n_behind == 4:
                    continue
                ahead, aside, up = _normal(points)
                away = ahead * points[0, 0] + aside * points[0, 1] + up * points[0, 2]
                if away == 0 or (away > 0 and face >= n_two_sided):
                    continue
                sunlit = (ahead * sun_ahead + aside * sun_aside + up * sun_up) / math.sqrt(ahead**2 + aside**2 + up**2)
                lit, material = looks.ambient[i] + max(-sunlit if away > 0 else sunlit, 0.0), materials[face]
                colour = _pack(lit * palette[material, 0], lit * palette[material, 1], lit * palette[material, 2])
                _draw_face(colours, z_buffer, edges, points, focal, colour)
            _resolve(images[i, 3 * camera : 3 * camera + 3], colours, z_buffer, looks.haze[i], looks.visibility_m[i])
