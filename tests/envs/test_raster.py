import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path

from manege.envs.common.ground import heights_under
from manege.envs.common.raster import Pen, draw_shapes, index_shapes

ZERO = np.zeros(1, np.int64)
seeds = st.integers(0, 2**32)


def random_quadrilaterals(rng, n, centre):
    """Corners on a circle make a convex shape."""
    angles = np.sort(rng.uniform(0, 2 * np.pi, (n, 4)), axis=1)
    corners = np.stack([np.cos(angles), np.sin(angles)], axis=2) * rng.uniform(1, 9, (n, 1, 1))
    return corners + centre + rng.uniform(-40, 40, (n, 1, 2))


@given(seeds, st.sampled_from([0.0, -3000.0, 5e6]))
def test_filled_pixels_are_those_whose_centres_matplotlib_finds_inside(seed, far):
    rng = np.random.default_rng(seed)
    corners, scenes = random_quadrilaterals(rng, 60, far), np.arange(60) % 2
    shapes = index_shapes(corners, np.zeros(60), np.zeros(60), scenes)
    yaw, canvas = rng.uniform(-4, 4), np.ones((1, 1, 40, 56), np.uint8)
    draw_shapes(canvas, ZERO, np.array([[far, far, yaw, 1.25, 20, 31]]), ZERO + 1, shapes, Pen.of(1, {0: (0, 255)}, {}))

    rows, columns = np.mgrid[:40, :56].reshape(2, -1) + 0.5
    points = ((31 - rows) + 1j * (columns - 20)) / 1.25 * np.exp(1j * yaw)
    inside = [Path(quad - far).contains_points(np.c_[points.real, points.imag]) for quad in corners[scenes == 1]]
    np.testing.assert_array_equal(canvas.ravel(), 255 * np.any(inside, axis=0))


@given(st.floats(-4, 4))
def test_a_line_is_one_pixel_wide_with_no_gap(yaw):
    shapes = index_shapes(np.array([[[-9.0, 0], [9, 0], [9, 0], [-9, 0]]]), np.zeros(1), np.zeros(1), ZERO)
    canvas = np.zeros((1, 1, 20, 20), np.uint8)
    draw_shapes(canvas, ZERO, np.array([[0, 0, yaw, 3, 10.1, 10.1]]), ZERO, shapes, Pen.of(1, {}, {0: (0, 1)}))
    assert any((canvas[0, 0].sum(axis=axis) == 1).all() for axis in (0, 1))


def test_the_ground_is_the_nearest_level_of_a_wanted_kind():
    square = np.array([[0.0, 0], [4, 0], [4, 4], [0, 4]])
    shapes = index_shapes(np.stack([square] * 3), np.array([0.0, 8, 7]), np.array([0, 0, 1]), np.zeros(3))
    positions = np.array([[2.0, 2, 0.5], [2, 2, 7], [4.5, 2, 0]])
    assert heights_under(positions, np.zeros(3, np.int64), shapes, np.array([True, False])).tolist() == [0, 8, np.inf]
