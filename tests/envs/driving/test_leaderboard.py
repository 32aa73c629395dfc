"""Route files and scores."""

from pathlib import Path

import numpy as np
import pytest
from commands import evaluate, read_json
from gymnasium.wrappers import ClipAction
from hypothesis import given
from hypothesis import strategies as st
from maps import STRAIGHT, document, road, route_file, scene

import manege
from manege.envs.driving.map.errors import TownError
from manege.envs.driving.map.towns import load_towns
from manege.envs.driving.routing.carla_lanes import CarlaLanes
from manege.envs.driving.routing.route_files import read_route_file
from manege.envs.driving.settings import DrivingSettings
from manege.training.evaluation.eval_setup import make_eval_configs
from manege.training.evaluation.summary import summarise
from manege.wrappers.batch_env import BatchEnv
from manege.wrappers.vec.gym_vec_env import GymVecEnv

ONE = route_file([(5, 1.75, 0), (105, 5.25, 360)])
TWO = """<routes><route id="a" town="street"><weathers><weather route_percentage="0"/></weathers>
<waypoints><position x="5" y="1.75" z="0"/><position x="105" y="5.25" z="0"/></waypoints>
<scenarios><scenario name="s" type="ControlLoss"><trigger_point x="9" y="2" z="0" yaw="0"/></scenario></scenarios>
</route></routes>"""
ROACH = """<routes><route id="a"><ego_vehicle id="hero">
<waypoint x="5" y="1.75" z="0" yaw="0"/><waypoint x="105" y="5.25" z="0" yaw="0"/></ego_vehicle></route></routes>"""


def test_a_rate_is_pooled_over_all_kilometres():
    summary = summarise([{"km": 0.01, "red_lights_per_km": 100.0}, {"km": 0.99, "red_lights_per_km": 0.0}])
    assert summary["red_lights_per_km"]["mean"] == pytest.approx(1.0)


def on_the_street(content, **keys):
    Path("street.xodr").write_text(STRAIGHT)
    Path("routes.xml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return manege.make_env("carla", **{"town": "street.xodr", "routes": "routes.xml"} | keys).simulator


@pytest.mark.parametrize(
    ("content", "rules"),
    [
        (ONE, "1.0"),
        (TWO, "2.1"),
        (ROACH, "1.0"),
        ("\ufeff" + ONE.replace("\n", "\r\n"), "1.0"),
        (ONE.upper().replace("'A'", "'a'"), "1.0"),
        (ONE.replace("105", "1.05e2").encode("utf-16"), "1.0"),
    ],
    ids=["1.0", "2.x", "Roach", "BOM and CRLF", "upper case", "UTF-16"],
)
def test_every_format_gives_the_same_route(content, rules):
    task = on_the_street(content)
    (entry,) = task.sampler.route_file.routes
    assert entry.id == "a" and task.scorer.rules == rules
    np.testing.assert_allclose(entry.route.points[[0, -1], :2], [(5, 1.75), (105, 5.25)], atol=0.5)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ONE[:-20], "line 3, .*cut short"),
        ("<routes/>", "line 1: .*no <route>"),
        (STRAIGHT, "line 2: .*not <routes>"),
        (ONE.replace('x="105"', 'x="far"'), "in route a, line 3: the attribute x"),
        (route_file([(5, 1.75, 0)]), "line 2: .*fewer than two points"),
        (route_file([(5, 1.75, 0), (5.5, 1.75, 0)]), "line 2: .*shorter than"),
        (route_file([(5, 1.75, 0), (50, 80, 0)]), "line 3: .*point 1 is 74.8 m from the nearest lane"),
        (route_file([(90, 1.75, 0), (5, 1.75, 0)]), "line 3: .*no lane leads from its point 0"),
        (ONE.replace("street", "Town03"), "its routes are in Town03, not in street.xodr"),
        (ONE.replace("</routes>", ONE.removeprefix("<routes>")), "line 5: two routes have the id"),
        ('<!DOCTYPE r [<!ENTITY a "b">]>' + ONE, "line 1 .*entity"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(content, words):
    with pytest.raises(manege.InputError, match=f"Route file routes.xml: .*{words}"):
        on_the_street(content)


@given(st.integers(0, len(TWO)), st.integers(0, 12), st.text('<>/"= xz0-e.', max_size=4))
def test_a_damaged_file_is_read_or_refused(start, length, filling):
    Path("routes.xml").write_text(TWO[:start] + filling + TWO[start + length :])
    try:
        assert all(np.isfinite(config.key_points[:, :3]).all() for config in read_route_file("routes.xml"))
    except TownError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize(
    ("file", "town", "count"),
    [("training", "Town01", 10), ("training", "Town04", 10), ("testing", "Town02", 6), ("testing", "Town04", 10)],
)
def test_the_leaderboards_routes_pass_their_key_points_with_no_detour(file, town, count, data):
    path = str(data / "routes" / f"routes_{file}.xml")
    task = manege.make_env("carla", town=data / "towns" / f"{town}.xodr", routes=path).simulator
    routes = task.sampler.route_file.routes
    configs = {config.id: config.key_points[:, :2] for config in read_route_file(path)}
    assert len(routes) == count
    detours = []
    for entry in routes:
        key_points, points = configs[entry.id], entry.route.points[:, :2]
        apart_m = np.linalg.norm(key_points[:, None] - points, axis=2).min(axis=1)
        assert np.median(apart_m) < 0.7 and apart_m.max() < 10
        detours.append(len(points) / np.linalg.norm(np.diff(key_points, axis=0), axis=1).sum())
    # In Town04 many points follow each other only by way of a loop, on a server too.
    assert (min(detours) if town == "Town04" else max(detours)) < 1.15


def test_roachs_routes_are_refused_in_another_town(data):
    Path("roach.xml").write_text((data / "routes" / "routes_testing.xml").read_text().replace("town=", "was="))
    with pytest.raises(manege.InputError, match="not a route of this town"):
        manege.make_env("carla", town=data / "towns" / "Town01.xodr", routes="roach.xml")


@pytest.mark.parametrize("name", ["Town02", "Town04"])
def test_points_are_placed_on_the_lanes_that_carla_picks(name, data):
    carla = pytest.importorskip("carla")
    path = data / "towns" / f"{name}.xodr"
    (town,), theirs = load_towns(str(path)), carla.Map(name, path.read_text())
    ours, segments = CarlaLanes(town.road_map), town.network.segments
    inside = [segment for segment in segments if segment.junction is not None]
    middles = np.array([segment.points.mean(axis=0) for segment in segments])
    n_ties = 0
    for index in np.random.default_rng(0).choice(len(inside), 60):
        point = inside[index].points[-2:].mean(axis=0)  # where lanes merge, and only rounding tells them apart
        near = [segments[at].lane for at in np.flatnonzero(np.linalg.norm(middles - point, axis=1) < 20)]
        waypoint, lanes = theirs.get_waypoint(carla.Location(*point)), ours.nearest(point, near)
        assert (str(waypoint.road_id), waypoint.section_id, waypoint.lane_id) in lanes
        n_ties += len(lanes) > 1
    assert n_ties < 10


def test_longest6s_routes_in_town04_are_as_long_as_on_a_server(data):
    keys = {"town": data / "towns" / "Town04.xodr", "routes": data / "scenarios" / "longest6_v2" / "longest6.xml"}
    routes = manege.make_env("carla", **keys).simulator.sampler.route_file.routes
    # 18, 20 and 23 are from published runs. The others are CARLA's planner on the same map, which gives those too.
    lengths_m = {"18": 2315, "19": 2117, "20": 2901, "21": 1915, "22": 2586, "23": 3163}
    assert {entry.id: len(entry.route.points) - 1 for entry in routes} == pytest.approx(lengths_m, abs=6)


def test_a_point_with_no_height_finds_its_lane_on_an_overpass():
    Path("street.xodr").write_text(document(road(1, 200, height=(10, 0))))
    Path("routes.xml").write_text(route_file([(5, 1.75, 0), (105, 1.75, 0)]))
    (entry,) = manege.make_env("carla", town="street.xodr", routes="routes.xml").simulator.sampler.route_file.routes
    assert entry.route.start_height == 10


def test_the_command_reports_each_route_once_and_the_whole(data, capsys):
    flags = ("--town", data / "towns" / "Town02.xodr", "--routes", data / "routes" / "routes_testing.xml")
    assert evaluate("expert --env carla --rules 2.1 --json out.json", *flags) == 0
    result, printed = read_json("out.json"), " ".join(capsys.readouterr().out.split())
    assert [episode["route"] for episode in result["episodes"]] == list("012345")
    assert result["summary"]["driving_score"]["mean"] == 100 and "red_lights_per_km" in result["summary"]
    assert all(words in printed for words in ("under the 2.1 rules", "scenarios", "6 of 26 routes", "embedded"))


def test_the_count_of_routes_and_the_remark_are_found_under_a_wrapper():
    task = on_the_street(ONE)
    venv = GymVecEnv([lambda: ClipAction(BatchEnv(task))])
    assert venv.get_attr("n_fixed_episodes") == [1] and "scenarios" in venv.get_attr("remark")[0]


def keys_of_a_test(changes, preset=None):
    return DrivingSettings(**make_eval_configs({"expert": "expert"}, "carla", preset, changes)["expert"].keys)


def test_a_route_file_brings_its_rules_unless_others_are_asked_for():
    changes = ({}, {"env.routes": "a.xml"}, {"env.routes": "a.xml", "env.rules": 2})
    assert [keys_of_a_test(keys, "traffic").rules for keys in changes] == ["1.0", "auto", "2.0"]


def test_lights_count_under_a_leaderboards_rules_unless_they_are_switched_off():
    changes = ({}, {"env.routes": "a.xml"}, {"env.rules": "2.1"}, {"env.rules": "2.1", "env.signals": False})
    assert [keys_of_a_test(keys).has_signals for keys in changes] == [False, True, True, False]


def test_a_frame_shows_the_traffic_and_marks_an_infraction():
    env = scene(STRAIGHT, rules="1.0", vehicles=40, walkers=40, render_mode="rgb_array")
    env.simulator.world.actors.position[0, 1] = 30, 5.25, 0  # until the next step, wherever it was spawned

    def count(colour):
        return (env.render()[:, :320] == colour).all(axis=2).sum()

    assert count((226, 232, 240)) > 100 and count((255, 60, 220)) > 5 and count((255, 40, 40)) == 0
    while not env.simulator.scorer.infractions.events[0]:
        env.step([0.8, 0])
    assert count((255, 40, 40)) > 4000
