import codecs
import re

import maps
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.special import fresnel

from manege.envs.driving.map import xml_files
from manege.envs.driving.map.errors import TownError
from manege.envs.driving.map.network import TO_CARLA
from manege.envs.driving.map.opendrive.geometry import Arc, ParametricCubic, Spiral
from manege.envs.driving.map.opendrive.links import lane_successors
from manege.envs.driving.map.opendrive.reader import read_opendrive
from manege.envs.driving.map.towns import load_towns, town_opendrive

PUBLIC = ["Town01", "Town02", "Town04", "Town10HD"]
OURS = {
    name: maps.document(maps.road(1, 60, maps.geometry(shape, 60, x=5, y=-7, hdg=0.4), height=(1, 0.02)))
    for name, shape in maps.SHAPES.items()
} | {"widening": maps.WIDENING, "overpass": maps.OVERPASS}


@pytest.fixture(params=[*PUBLIC, "train-0", "validation-1", "test-2", *OURS])
def both_maps(request):
    carla = pytest.importorskip("carla")
    name = request.param
    if name in OURS:
        text = OURS[name]
    else:
        text = town_opendrive(
            str(request.getfixturevalue("data") / "towns" / f"{name}.xodr") if name in PUBLIC else name
        ).decode()
    return read_opendrive(text.encode()), carla.Map("map", text)


def key_of(waypoint):
    return str(waypoint.road_id), waypoint.section_id, waypoint.lane_id


def test_lane_centres_are_within_5_cm_of_carlas(both_maps):
    ours, theirs = both_maps
    by_lane = {}
    for waypoint in theirs.generate_waypoints(2.0):
        by_lane.setdefault(key_of(waypoint), []).append(waypoint)
    assert by_lane
    for (road_id, index, lane), waypoints in by_lane.items():
        road = ours.roads[road_id]
        slices = road.slices(road.sections[index], np.array([waypoint.s for waypoint in waypoints]))
        expected = [(w.transform.location.x, w.transform.location.y, w.transform.location.z) for w in waypoints]
        assert np.linalg.norm(slices.centre(lane) * TO_CARLA - expected, axis=1).max() < 0.05
        assert slices.width(lane) == pytest.approx([waypoint.lane_width for waypoint in waypoints], abs=0.01)


def test_the_lane_graph_is_carlas(both_maps):
    ours, theirs = both_maps
    expected = {(key_of(start), key_of(end)) for start, end in theirs.get_topology() if key_of(start) != key_of(end)}
    found = {
        (tuple(lane), tuple(next_lane)) for lane, following in lane_successors(ours).items() for next_lane in following
    }
    assert found == expected


@given(st.floats(1e-4, 0.01), st.floats(0, 60))
def test_a_spiral_from_straight_is_the_fresnel_integral(rate, s):
    scale = np.sqrt(np.pi / rate)
    sine, cosine = fresnel(s / scale)
    x, y, _ = Spiral(0.0, rate).local(np.array([s]))
    assert (x[0], y[0]) == pytest.approx((scale * cosine, scale * sine), abs=1e-6)


@given(st.floats(-0.2, 0.2), st.floats(0, 100))
def test_a_spiral_of_constant_curvature_is_an_arc(curvature, s):
    np.testing.assert_allclose(
        Spiral(curvature, 0.0).local(np.array([s])), Arc(curvature).local(np.array([s])), atol=1e-6
    )


@given(st.floats(-0.02, 0.02), st.floats(-2e-4, 2e-4), st.floats(0, 50))
def test_points_of_a_poly3_are_found_by_length_along_it(c, d, s):
    u, _, _ = ParametricCubic((0, 1, 0, 0), (0, 0, c, d), p_end=50, length=None).local(np.array([s]))
    assert quad(lambda x: np.hypot(1, 2 * c * x + 3 * d * x * x), 0, u[0])[0] == pytest.approx(s, abs=1e-3)


def test_a_curve_by_length_is_recognised_without_its_range():
    text = OURS["paramPoly3 by length"]
    stated, unstated = (read_opendrive(t.encode()).roads["1"] for t in (text, text.replace('pRange="arcLength"', "")))
    assert stated.pieces == unstated.pieces


def test_left_hand_traffic_drives_the_positive_lanes_along_s(tmp_path):
    (tmp_path / "left.xodr").write_text(maps.document(maps.road(1, 20, rule="LHT")))
    segments = load_towns("left.xodr")[0].network.segments
    assert {s.lane.lane: bool(s.points[-1, 0] > s.points[0, 0]) for s in segments} == {1: True, -1: False}


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("UTF-8", "UTF-16").encode("utf-16"),
        lambda text: ("\n  " + text).encode(),
        lambda text: text.replace('"driving"', '"Driving"').replace("laneSection", "LaneSection").encode(),
        lambda text: text.replace("<OpenDRIVE>", '<OpenDRIVE xmlns="urn:opendrive"><!-- note -->').encode(),
    ],
)
def test_files_as_people_save_them_read_like_clean_ones(resave):
    assert lane_successors(read_opendrive(resave(maps.WIDENING))) == lane_successors(
        read_opendrive(maps.WIDENING.encode())
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (maps.WIDENING[:900], "cut short"),
        ("", "cut short"),
        ("<routes/>", "not <OpenDRIVE>"),
        (maps.document(), "no road"),
        ('<!DOCTYPE x [<!ENTITY a "aaaa">]><OpenDRIVE>&a;</OpenDRIVE>', "entity"),
        ('<!DOCTYPE x [<!ENTITY a SYSTEM "town.xodr">]><OpenDRIVE>&a;</OpenDRIVE>', "entity"),
        ("<OpenDRIVE>" + "<a>" * 100, "nested"),
        (maps.STRAIGHT.replace('hdg="0"', 'hdg="nan"'), "hdg of <geometry> is 'nan'"),
        (maps.STRAIGHT.replace("<line/>", "<bezier/>"), "no known kind"),
        (maps.STRAIGHT.replace('length="400"', 'length="4e9"'), "between 0 and"),
        (maps.STRAIGHT.replace('a="3.5"', 'a="3e6"'), "from its reference line"),
        (maps.document(maps.road(1, 9), maps.road(1, 9)), "two roads"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "town.xodr").write_text(text)
    with pytest.raises(TownError, match=f"town.xodr.*{cause}"):
        load_towns("town.xodr")


def test_an_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "town.xodr").open("wb") as file:
        file.truncate((xml_files.MAX_FILE_MB << 20) + 1)
    with pytest.raises(TownError, match="too large"):
        load_towns("town.xodr")


@given(st.data(), st.sampled_from(["", "0", "-1", "1e-300", "9e11", "-7.5", "x", "inf"]))
def test_any_one_wrong_attribute_gives_a_town_or_a_town_error(tmp_path, data, value):
    spot = data.draw(st.sampled_from(list(re.finditer(r'(?<==")[^"]*', maps.WIDENING))))
    (tmp_path / "town.xodr").write_text(maps.WIDENING[: spot.start()] + value + maps.WIDENING[spot.end() :])
    try:
        town = load_towns("town.xodr")[0]
    except TownError as error:
        assert "town.xodr" in str(error)
    else:
        assert np.isfinite(town.surfaces.corners).all()
