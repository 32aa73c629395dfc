"""The renderer against a pinhole camera and a ray caster, both written here in plain linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from manege.envs.common.perspective import NEAR_M, Appearance, Boxes, Quads, draw_views

PALETTE = np.array([(255, 0, 0), (0, 255, 0), (0, 0, 255), (200, 200, 0), (0, 200, 200), (200, 0, 200)])


def plain_looks():
    """Black behind, no shade and no haze."""
    looks = Appearance.empty(1, len(PALETTE))
    looks.palette[:], looks.ambient[:], looks.visibility_m[:] = PALETTE, 1, 1e12
    return looks


def draw(pose, quads=(), boxes=(), size=(60, 100), fov=np.pi / 2, looks=None):
    corners, table = np.array(quads, float).reshape(-1, 4, 3), np.array(boxes, float).reshape(1, -1, 9)
    rows, image = np.arange(len(corners)), np.zeros((1, 3, *size), np.uint8)
    scene = (
        Quads(corners, rows.astype(np.uint8), np.array([0, len(rows)]), rows),
        Boxes(table, np.array([table.shape[1]])),
    )
    draw_views(image, np.array([0]), np.array([[pose]], float), fov, *scene, looks or plain_looks(), np.zeros(1))
    return image[0].transpose(1, 2, 0)


def focal_length(size, fov):
    return size[1] / 2 / np.tan(fov / 2)


def camera_matrix(pose, size, fov):
    """K R, which takes a point less the camera's place to (column, row, 1) times its depth."""
    focal = focal_length(size, fov)
    to_world = Rotation.from_euler("ZY", [pose[3], -pose[4]]).as_matrix()
    return np.array([[size[1] / 2, focal, 0], [size[0] / 2, 0, -focal], [1, 0, 0]]) @ to_world.T


@given(st.integers(0, 10**6))
def test_a_small_box_appears_where_a_pinhole_camera_puts_it(seed):
    rng = np.random.default_rng(seed)
    pose = [*rng.uniform(-500, 500, 3), rng.uniform(-4, 4), rng.uniform(-1.2, 1.2)]
    size, fov, depth = tuple(rng.integers(80, 200, 2)), rng.uniform(0.6, 1.8), rng.uniform(2, 40)
    pixel = rng.uniform(0.15, 0.85, 2) * size[::-1]
    matrix = camera_matrix(pose, size, fov)
    centre = pose[:3] + np.linalg.solve(matrix, depth * np.append(pixel, 1))
    red = draw(pose, boxes=[[*centre, 1, 0, *[2 * depth / focal_length(size, fov)] * 3, 0]], size=size, fov=fov)[..., 0]
    rows, columns = np.indices(size) + 0.5
    assert [np.average(columns, weights=red), np.average(rows, weights=red)] == pytest.approx(pixel, abs=0.35)


def cast(pose, boxes, squares, size, fov):
    """Four rays a pixel. `squares` are level: x, y, z and half a side."""
    rows, columns = (np.indices((2 * size[0], 2 * size[1])) + 0.5) / 2
    rays = np.stack([columns, rows, np.ones_like(rows)], axis=-1) @ np.linalg.inv(camera_matrix(pose, size, fov)).T
    depths, colours = [np.full(rows.shape, 1e9)], [(0, 0, 0)]
    for material, (x, y, z, half) in enumerate(squares):
        depth = (z - pose[2]) / rays[..., 2]
        is_inside = (np.abs(pose[:2] + depth[..., None] * rays[..., :2] - (x, y)) < half).all(axis=-1)
        depths.append(np.where(is_inside & (depth > NEAR_M), depth, np.inf))
        colours.append(PALETTE[material])
    for box in boxes:
        turn = np.array([[box[3], box[4], 0], [-box[4], box[3], 0], [0, 0, 1]])
        ends = [(side * box[5:8] - turn @ (pose[:3] - box[:3])) / (rays @ turn.T) for side in (-1, 1)]
        enters, leaves = np.minimum(*ends).max(axis=-1), np.maximum(*ends).min(axis=-1)
        depths.append(np.where((enters < leaves) & (enters > NEAR_M), enters, np.inf))
        colours.append(PALETTE[int(box[8])])
    return np.array(colours)[np.argmin(depths, axis=0)].reshape(size[0], 2, size[1], 2, 3).mean(axis=(1, 3))


@given(st.integers(0, 10**6))
def test_faces_hide_each_other_as_for_a_ray_caster_also_where_they_cross_or_reach_behind_the_camera(seed):
    rng = np.random.default_rng(seed)
    pose = np.array([0, 0, 1.3, rng.uniform(-4, 4), rng.uniform(-0.5, 0.3)])
    turns = rng.uniform(0, 7, 12)
    places, halves = rng.uniform((-9, -9, -1), (9, 9, 3), (12, 3)), rng.uniform(0.2, 3, (12, 3))
    boxes = np.column_stack([places, np.cos(turns), np.sin(turns), halves, rng.integers(2, 6, 12)])
    squares = [(0, 0, 0, 30), (*rng.uniform(-5, 5, 2), 4, 6)]  # a floor, and a roof that is seen from below
    quads = [
        [(x + a * half, y + b * half, z) for a, b in ((-1, -1), (-1, 1), (1, 1), (1, -1))] for x, y, z, half in squares
    ]
    errors = np.abs(draw(pose, quads, boxes) - cast(pose, boxes, squares, (60, 100), np.pi / 2)).max(axis=-1)
    assert np.mean(errors > 1) < 0.002


def test_the_sun_lights_the_faces_that_it_meets_and_haze_grows_with_depth():
    looks = plain_looks()
    looks.ambient[:], looks.sun[:] = 0.5, (-0.3, 0.4, 0)
    wall = [10, 0, 0, 1, 0, 1, 5, 5, 3]
    assert draw([0, 0, 0, 0, 0], boxes=[wall], looks=looks)[30, 50].tolist() == [160, 160, 0]
    assert draw([20, 0, 0, np.pi, 0], boxes=[wall], looks=looks)[30, 50].tolist() == [100, 100, 0]
    looks.haze[:], looks.visibility_m[:] = (40, 80, 120), 27  # three times the wall's depth: a quarter is haze
    assert draw([0, 0, 0, 0, 0], boxes=[wall], looks=looks)[30, 50].tolist() == [130, 140, 30]


def test_the_horizon_parts_the_sky_from_the_floor():
    looks = plain_looks()
    looks.sky[:], looks.haze[:], looks.floor[:] = (0, 0, 255), (0, 0, 255), (0, 255, 0)
    column = draw([0, 0, 2, 1, np.arctan(0.2)], looks=looks)[:, 0]  # the focal length is 50 pixels
    assert (column[:40] == (0, 0, 255)).all() and (column[40:] == (0, 255, 0)).all()
