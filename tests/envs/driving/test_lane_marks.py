"""`env.lane_marks`, beside the maps that Roach's own code made on a CARLA server."""

import re
import zlib

import cv2
import h5py
import numpy as np
import pytest
from maps import document, road
from scipy import ndimage

import manege

TOWNS = ["Town01", "Town02", "Town04", "Town10HD"]


def marks_at(env, poses):
    """The birdview's lane marks for a car at each (x, y, yaw)."""
    task, space = env.simulator, env.observation_space["birdview"]
    out = {"birdview": np.zeros((1, *space.shape), np.uint8)}
    for x, y, yaw in poses:
        task.world.state.position[0, :2], task.world.state.yaw[0] = (x, y), yaw
        task.observe(np.array([0]), out)
        yield out["birdview"][0, 2].copy()


def poses_in(env, n):
    """Places on the lanes, looking roughly along them."""
    rng, segments = np.random.default_rng(0), env.simulator.world.towns[0].network.segments
    lengths = np.array([segment.length_m for segment in segments])
    chosen = [segments[i] for i in rng.choice(len(segments), n, p=lengths / lengths.sum())]
    return [(*each.points[0, :2], np.arctan2(*each.headings()[0, ::-1]) + rng.normal(0, 0.2)) for each in chosen]


def opened(**keys):
    env = manege.make_env("carla", route_length=30, route_junctions=0, **keys)
    env.reset(seed=0)
    return env


def roachs_marks(path, poses):
    """Cut 192 px at 5 px/m from the map as Roach does: a bilinear warp, of which every pixel above 0 counts."""
    with h5py.File(path) as file:
        layers = file["lane_marking_all"][:], file["lane_marking_white_broken"][:]
        scale, offset = file.attrs["pixels_per_meter"], file.attrs["world_offset_in_meters"]
    for x, y, yaw in poses:
        ahead, right = np.array([np.cos(yaw), np.sin(yaw)]) / 5, np.array([-np.sin(yaw), np.cos(yaw)]) / 5
        to_map = scale * np.column_stack([right, -ahead, (x, y) - offset + 151.5 * ahead - 95.5 * right])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        drawn, broken = (cv2.warpAffine(layer, to_map, (192, 192), flags=flags) > 0 for layer in layers)
        yield np.where(broken, 120, 255 * drawn)


def share_near(these, those):
    """The share of these pixels, (n, size, size) flags, that lie within 2 px of one of those."""
    disc = np.hypot(*np.mgrid[-2:3, -2:3]) <= 2
    return ndimage.binary_dilation(those, disc[None])[these].mean()


@pytest.mark.parametrize("town", TOWNS)
def test_borders_are_where_roach_draws_them_and_as_thick(data, town):
    env = opened(town=data / "towns" / f"{town}.xodr", birdview_size=192)
    poses = poses_in(env, 40)
    ours = np.stack(list(marks_at(env, poses)))
    theirs = np.stack(list(roachs_marks(data / "birdview_maps" / f"{town}.h5", poses)))
    assert np.unique(ours).tolist() == np.unique(theirs).tolist()
    for value in np.unique(theirs)[1:]:
        assert share_near(ours == value, theirs == value) > 0.99 and share_near(theirs == value, ours == value) > 0.99
    # These maps have 4 px/m, so their lines come out a quarter thicker than from Roach's, which have 5.
    assert (ours > 0).sum() / (theirs > 0).sum() == pytest.approx(4 / 5, rel=0.05)


@pytest.mark.parametrize("size", [32, 48])
def test_a_small_birdview_shows_a_border_wherever_its_pixels_of_the_full_size_do(size):
    large, small = (opened(town="test-1", birdview_size=each) for each in (192, size))
    poses, block = poses_in(large, 40), 192 // size
    pooled = np.stack(list(marks_at(large, poses))).reshape(-1, size, block, size, block).max(axis=(2, 4))
    drawn = np.stack(list(marks_at(small, poses)))
    assert (drawn == pooled)[(drawn > 0) | (pooled > 0)].mean() > 0.95


def marks_across(on_a_straight, mark, lane_marks):
    """{metres to the right of the car: value} across a road with one lane each way, and this mark between them."""
    record = f'<roadMark sOffset="0" {mark}/>' if mark else ""
    centre = f'<lane id="0" type="none" level="false">{record}</lane>'
    text = document(road(1, 400)).replace('type="broken"', 'type="none"')
    env = on_a_straight(re.sub('<lane id="0"[^>]*>', centre, text), birdview_size=768, lane_marks=lane_marks)
    row = next(marks_at(env, [(50.0, 1.75, 0.0)]))[100]
    lines, count = ndimage.label(row)
    middles = ndimage.center_of_mass(row, lines, range(1, count + 1))
    return {round(4 * (column - 383.5) / 20) / 4: row[round(column)] for (column,) in middles}


@pytest.mark.parametrize(
    ("mark", "lines", "paint"),
    [
        ("", {-1.75: 255}, {}),
        ('type="broken" color="standard"', {-1.75: 120}, {-1.75: 120}),
        ('type="broken" color="yellow"', {-1.75: 255}, {-1.75: 255}),
        ('type="solid solid" color="yellow"', {-2.25: 255, -1.75: 255, -1.25: 255}, {-1.75: 255}),
        ('type="solid broken" color="white"', {-2.25: 255, -1.75: 120, -1.25: 255}, {-1.75: 255}),
        ('type="broken solid" color="white"', {-2.25: 120, -1.75: 255, -1.25: 120}, {-1.75: 255}),
    ],
)
def test_each_kind_of_mark_and_the_unpainted_edges_of_the_road(on_a_straight, mark, lines, paint):
    assert marks_across(on_a_straight, mark, "borders") == {-5.25: 255, **lines, 1.75: 255}
    assert marks_across(on_a_straight, mark, "painted") == paint


def test_painted_marks_are_those_that_stored_policies_were_trained_on():
    """The checksum is of what the release before `env.lane_marks` drew."""
    poses = np.random.default_rng(0).uniform((80, -300, -3), (400, -80, 3), (200, 3))
    marks = np.stack(list(marks_at(opened(town="test-1", lane_marks="painted"), poses)))
    assert zlib.crc32(marks.tobytes()) == 3906671413


def test_only_the_channel_of_the_marks_differs_and_neither_cameras_nor_the_street_in_a_video():
    keys = {"town": "test-1", "observations": ["birdview", "cameras"], "render_mode": "rgb_array"}
    envs = [opened(lane_marks=each, **keys) for each in ("borders", "painted")]
    one, other = (env.step([1, 0])[0] for env in envs)
    assert [(one["birdview"][c] == other["birdview"][c]).all() for c in range(3)] == [True, True, False]
    np.testing.assert_equal(one["cameras"], other["cameras"])
    np.testing.assert_equal(*(env.render()[-320:, :320] for env in envs))
