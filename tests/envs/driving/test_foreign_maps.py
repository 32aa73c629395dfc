"""Maps as other producers write them: tight bends, turnarounds, gaps, their signals and roundabouts."""

import json
import math
import re
import uuid
from pathlib import Path

import maps
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

import manege
from manege.envs.common.ground import heights_under
from manege.envs.driving.car import dynamics, parameters
from manege.envs.driving.map.errors import TownError
from manege.envs.driving.map.seams import make_convex
from manege.envs.driving.map.stop_lines import MAX_PHASES, build_stop_lines
from manege.envs.driving.map.surfaces import index_towns
from manege.envs.driving.map.towns import load_towns
from manege.envs.driving.map.turns import TIGHTEST_TURN_M, first_miss, is_too_tight
from manege.envs.driving.routing import planner
from manege.envs.driving.world import CARRIAGEWAY


def saved(text):
    """Under a new name each time, since a town's warnings are given only once."""
    path = Path(f"{uuid.uuid4().hex}.xodr")
    path.write_text(text)
    return str(path)


def town_of(text):
    return load_towns(saved(text))[0]


def lines_of(town):
    return build_stop_lines([town], True)


def is_paved(town, points):
    scenes = np.zeros(len(points), np.int64)
    return np.isfinite(heights_under(np.array(points, float), scenes, index_towns([town.surfaces]), CARRIAGEWAY))


def expert_endings(text, n, **keys):
    venv = manege.make_vec_env("carla", n, seed=0, town=saved(text), observations=["state"], **keys)
    venv.reset()
    endings = {}
    while len(endings) < n:
        _, _, dones, infos = venv.step(venv.unwrapped.simulator.expert_action())
        endings = {index: infos[index]["measures"]["ending"] for index in np.flatnonzero(dones)} | endings
    return set(endings.values())


def arc(radius, angle):
    turns = np.linspace(0, angle, 50)
    return np.column_stack([radius * np.sin(turns), radius * (1 - np.cos(turns)), 0 * turns])


def two_roads(x=100, y=0, hdg=0, z=0, to=2):
    """Road 1 ends at (100, 0), and links to a road that starts at this pose."""
    link = f'<successor elementType="road" elementId="{to}" contactPoint="start"/>'
    first = maps.road(1, 100, sections=maps.section(0, maps.lane(-1, after=-1)), links=link)
    plan = maps.geometry("<line/>", 100, x=x, y=y, hdg=hdg)
    return maps.document(first, maps.road(2, 100, plan, maps.section(0, maps.lane(-1)), height=(z, 0)))


# Bends and gaps


@given(st.floats(0.05, 8), st.floats(-2.5, 2.5).filter(lambda angle: abs(angle) > 0.05), st.floats(2.5, 7))
def test_the_centre_of_a_lane_is_on_the_carriageway_in_any_bend(radius, angle, lane_width):
    town = town_of(maps.bend(radius, angle, lane_width, lanes=(-1, -2)))
    lines = [np.linspace(segment.points[:-1], segment.points[1:], 5) for segment in town.network.segments]
    assert is_paved(town, np.concatenate(lines, axis=1).reshape(-1, 3)).all()


@given(st.lists(st.tuples(st.integers(-9, 9), st.integers(-9, 9)), min_size=4, max_size=4))
def test_a_twisted_shape_becomes_its_convex_hull(corners):
    corners = np.array([corners], float) + np.random.default_rng(0).uniform(-0.3, 0.3, (4, 2))
    area = ConvexHull(corners[0]).volume
    make_convex(corners)
    x, y = corners[0].T
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(area)


@pytest.mark.parametrize(
    "text",
    [maps.bend(3.92, -0.83), maps.bend(0.5, -math.pi / 2, 6.5), two_roads(x=101), two_roads(hdg=0.5)],
    ids=["lane as wide as its bend", "centre line loops", "gap", "wedge"],
)
def test_the_expert_drives_through(text, caplog):
    assert expert_endings(text, 8, route_length=95, route_junctions=0) == {"completed"}
    assert not caplog.messages


# Turns that the car cannot make


@pytest.mark.parametrize(
    ("radius", "angle", "expected"),
    [(1.6, math.pi, True), (2.8, math.pi, True), (4.5, math.pi, False), (3, math.pi / 2, False), (0.5, 0.5, False)],
)
def test_a_turn_is_too_tight_by_its_radius_and_its_angle(radius, angle, expected):
    assert is_too_tight(arc(radius, angle)) == expected


def test_neither_routes_nor_traffic_take_a_turnaround_and_the_warning_names_it(caplog):
    env = manege.make_env("carla", town=saved(maps.crossroads()), route_length=50, route_junctions=1)
    world = env.simulator.world
    network = world.towns[0].network
    turns = {f"in{one}-out{other}" for one in range(4) for other in range(4) if one != other}
    assert {
        network.segments[target].lane.road for target in network.targets if network.segments[target].junction
    } == turns
    entered = np.searchsorted(
        world.lanes.first_node, world.lanes.ways[np.isin(world.lanes.ways, world.lanes.first_node)]
    )
    assert {network.segments[index].lane.road for index in entered if network.segments[index].junction} == turns
    (warning,) = caplog.messages
    assert "too sharp for the car, on roads in0, in1, in2, in3" in warning


def test_a_hairpin_is_avoided_and_the_warning_says_how_much_is_lost(caplog):
    network = town_of(maps.bend(3.5, -math.pi)).network
    assert maps.plan_route(network, 0, len(network.segments) - 1) is None
    (warning,) = caplog.messages
    lost_m, total_m, percent = map(float, re.search(r"avoid (\d+) of its (\d+) m of lanes \((.*)%\)", warning).groups())
    assert total_m == pytest.approx(120 + 1.75 * math.pi, abs=1) and 5 < lost_m < 30
    assert percent == pytest.approx(100 * lost_m / total_m, abs=0.6)
    assert warning.endswith("too tight for the car, on road 1.")


def test_no_route_chains_turns_that_are_possible_only_one_by_one():
    town = maps.OneWayMap()
    town.street("a", (0, 0), (90, 0), after="j")
    town.street("on", (100, 0), (190, 0), before="j")
    town.street("short", (91 + 1j, math.pi / 2), (91 + 1.2j, math.pi / 2), before="j", after="k")
    town.street("back", (90 + 2.2j, math.pi), (2.2j, math.pi), before="k")
    for link in (("j", "a", "on"), ("j", "a", "short"), ("k", "short", "back")):
        town.join(*link)
    network = town_of(town.text()).network
    back = next(index for index, segment in enumerate(network.segments) if segment.lane.road == "back")
    assert first_miss(maps.plan_route(network, 0, back + 1).points) >= 0
    routes = [planner.random_route(network, np.random.default_rng(seed), 100, 1) for seed in range(30)]
    assert {network.segments[route.goal].lane.road for route in routes} == {"on"}


@pytest.mark.parametrize("name", ["Town01", "Town02", "Town04", "Town10HD", "train-101", "test-101"])
def test_carlas_towns_and_generated_ones_are_used_whole(name, data, caplog):
    path = data / "towns" / f"{name}.xodr"
    build_stop_lines([town_of(path.read_text())] if path.exists() else load_towns(name), True)
    assert not caplog.messages


@pytest.mark.parametrize("car", ["mkz_2017", "mkz_2020"])
def test_every_car_can_turn_as_tightly_as_routes_assume(car):
    weakest = dynamics.LOW_FACTORS[dynamics.STEERING] * dynamics.curvature(parameters.load_car(car).physics, 6.0, 1.0)
    assert 1 / weakest < TIGHTEST_TURN_M


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (two_roads(x=120), "1 lane link between ends over 5 m apart, or at different heights, on road 1"),
        (two_roads(z=3), "1 lane link between ends over 5 m apart, or at different heights, on road 1"),
        (two_roads(hdg=2.6), "1 lane link at a corner that is too sharp for the car, on road 1"),
        (two_roads(to=7), "1 lane link to a road or lane that the file lacks, on road 1"),
        (
            maps.document(
                maps.road(5, 50, sections=maps.section(0, maps.lane(1, type="bidirectional"), maps.lane(-1)))
            ),
            "50 of its 100 m of lanes (50.0%) of type bidirectional, on road 5",
        ),
        (
            maps.document(maps.road(5, 50, sections=maps.section(0, maps.lane(1, maps.width(1)), maps.lane(-1)))),
            "50 of its 100 m of lanes (50.0%) narrower than 2.2 m, on road 5",
        ),
    ],
    ids=["gap", "step", "corner", "missing road", "bidirectional", "narrow"],
)
def test_the_part_that_cannot_be_used_is_named(text, said, caplog):
    town = town_of(text)
    assert caplog.messages == [f"Town {town.name}: routes and traffic avoid {said}."]
    segments = town.network.segments
    assert all(
        segments[one].lane == segments[other].lane for one, other in zip(town.network.vias, town.network.targets)
    )


@pytest.mark.parametrize("workers", [0, 2])
def test_a_town_warns_once_however_many_environments_load_it(workers, caplog, capfd):
    keys = {"town": saved(maps.crossroads()), "route_length": 50, "route_junctions": 1}
    manege.make_vec_env("carla", 2, workers, **keys).close()
    assert len(caplog.messages) == 1
    manege.make_env("carla", **keys)
    assert len(caplog.messages) == 1 and "avoid" not in capfd.readouterr().err


# Towns with few routes


def test_a_town_with_no_such_route_is_refused_before_any_is_tried(monkeypatch):
    link = '<{} elementType="road" elementId="1" contactPoint="{}"/>'
    links = link.format("predecessor", "end") + link.format("successor", "start")
    plan = maps.geometry(f'<arc curvature="{math.tau / 2000}"/>', 2000)
    ring = town_of(maps.document(maps.road(1, 2000, plan, maps.section(0, maps.lane(-1, before=-1, after=-1)), links)))
    assert len(planner.random_route(ring.network, np.random.default_rng(0), 5000, 0).points) > 5000
    monkeypatch.setattr(planner, "onward_route", None)
    with pytest.raises(TownError, match="none crosses any"):
        planner.random_route(ring.network, np.random.default_rng(0), 300, 2)
    with pytest.raises(TownError, match="none is longer than 186 m"):  # 200 m, less the segment at whose start it ends
        planner.random_route(town_of(two_roads()).network, np.random.default_rng(0), 300, 0)


def test_a_long_route_is_found_among_dead_ends(monkeypatch):
    network = town_of(maps.roundabout()).network
    monkeypatch.setattr(planner, "ATTEMPTS", 1)
    for seed in range(5):
        route = planner.random_route(network, np.random.default_rng(seed), 1000, 30)
        assert len(route.points) > 1000 and route.n_junctions >= 30


# Signals


def signal(kind, id=5, s=70, orientation="+", validity=""):
    return f'<signal id="{id}" s="{s}" t="-2" orientation="{orientation}" type="{kind}">{validity}</signal>'


def with_signals(*signals, road="in0"):
    return maps.with_children(maps.roundabout(), road, f"<signals>{''.join(signals)}</signals>")


@pytest.mark.parametrize(
    ("kind", "is_light"),
    [
        *((kind, True) for kind in (1000001, 1000008, 1000011, 1000012, 1000020, "1.000.001")),
        (206, False),
        ("R1-1", False),
    ],
)
def test_each_kind_of_light_and_stop_sign_gives_one_line(kind, is_light, caplog):
    assert lines_of(town_of(with_signals(signal(kind)))).is_light.tolist() == [is_light]
    assert not caplog.messages


def test_osm2odrs_light_governs_the_road_that_leads_to_its_reference(caplog):
    head = signal(1000001, s=0, orientation="none", validity='<validity fromLane="0" toLane="0"/>')
    town = town_of(with_signals('<signalReference id="5" s="0" t="0" orientation="-"/>', head, road="in0-ring0"))
    assert [town.network.segments[index].lane.road for index in lines_of(town).segment] == ["in0"]
    assert not caplog.messages


def test_signals_that_are_not_understood_are_counted_and_known_signs_are_not(caplog):
    known = [signal(kind, id=10 + k) for k, kind in enumerate((205, 274, 1000002, 1000013, "R2-1"))]
    nowhere = signal(1000001, id=4, validity='<validity fromLane="3" toLane="3"/>')
    unknown = [signal(1000099, id=1), signal(1000099, id=2), '<signalReference id="3" s="0"/>', nowhere]
    town = town_of(with_signals(*known, *unknown))
    assert not len(lines_of(town).segment) and not len(lines_of(town).segment)
    assert caplog.messages == [
        f"Town {town.name}: ignoring 4 signals that cannot be understood (2 of type '1000099', 1 that the file refers "
        "to but lacks, 1 for no driving lane), on road in0."
    ]


@pytest.mark.parametrize(("n_arms", "has_controller"), [(4, True), (4, False), (7, True)])
def test_roads_take_turns_where_the_file_has_one_controller_or_none(n_arms, has_controller):
    text = maps.crossroads(n_arms, setback=16)
    for arm in range(n_arms):
        text = maps.with_children(text, f"in{arm}", f"<signals>{signal(1000011, id=arm)}</signals>")
    controls = "".join(f'<control signalId="{arm}"/>' for arm in range(n_arms) if has_controller)
    lines = lines_of(town_of(text.replace("</OpenDRIVE>", f'<controller id="j">{controls}</controller></OpenDRIVE>')))
    n_phases = min(n_arms, MAX_PHASES)
    assert set(lines.phase) == set(range(n_phases)) and set(lines.n_phases) == {n_phases} and set(lines.group) == {0}


@pytest.mark.parametrize(("orientation", "expected"), [("-", (51.6, 1.75, 1)), ("+", (48.4, -1.75, -1))])
def test_a_stencil_is_a_stop_sign_whose_line_lies_just_past_it(orientation, expected):
    stencil = f'<objects><object id="1" name="Stencil_STOP" s="50" t="0" orientation="{orientation}"/></objects>'
    lines = lines_of(town_of(maps.with_children(maps.document(maps.road(1, 100)), 1, stencil)))
    assert lines.is_light.tolist() == [False]
    assert (*lines.position[0, :2], lines.heading[0, 0]) == pytest.approx(expected, abs=0.3)


def test_town04_has_a_stop_line_wherever_a_server_charged_one(data):
    records = json.loads((data / "results" / "autopilot_longest6.json").read_text())["_checkpoint"]["records"]
    in_town04 = [record for record in records if 18 <= int(record["route_id"].split("_")[1]) <= 23]
    charges = [text for record in in_town04 for text in record["infractions"]["stop_infraction"]]
    places = {tuple(map(float, re.search(r"x=(.*), y=(.*), z", text).groups())) for text in charges}
    lines = lines_of(load_towns(str(data / "towns" / "Town04.xodr"))[0])
    signs = lines.position[~lines.is_light, :2]
    assert len(places) == 3 and len(signs) == 9  # two of its ten stencils lie side by side on one ramp
    assert max(np.linalg.norm(signs - place, axis=1).min() for place in places) < 1.5


# Traffic


def test_a_full_roundabout_does_not_block():
    assert expert_endings(maps.roundabout(), 24, vehicles=16, route_length=50, route_junctions=1) == {"completed"}


@pytest.mark.parametrize(("back_m", "speed", "gives_way"), [(11, 3.0, True), (5, 0.0, True), (11, 0.0, False)])
def test_traffic_does_not_give_way_to_an_ego_car_that_stands_in_a_queue(back_m, speed, gives_way):
    env = manege.make_env("carla", town=saved(maps.crossroads()), signals=True, route_length=50, route_junctions=1)
    world = env.simulator.world
    lanes, actors, state = world.lanes, world.actors, world.traffic.state
    gate = state.junctions.passages["gate"][0]
    actors.heading[0, 0], actors.speed[0, 0] = lanes.heading[gate], speed
    actors.position[0, 0, :2] = lanes.position[gate, :2] - back_m * lanes.heading[gate]
    state.episodes["ego_entry"] = -1
    world.traffic.advance(np.arange(1))
    assert (state.episodes["ego_entry"][0] >= 0) == gives_way


def test_two_cars_do_not_share_a_turn_that_is_too_tight_for_their_corners():
    def conflict(inner_radius):
        town = maps.OneWayMap()
        for name, radius in (("inner", inner_radius - 1.6), ("outer", inner_radius + 1.6)):
            town.street(f"{name} in", (-60 - 1j * radius, 0), (-1j * radius, 0), after="j")
            town.street(f"{name} out", (radius, math.pi / 2), (radius + 60j, math.pi / 2), before="j")
            town.join("j", f"{name} in", f"{name} out")
        env = manege.make_env("carla", town=saved(town.text()), vehicles=1, route_length=50, route_junctions=1)
        return env.simulator.world.traffic.state.junctions.conflicts[0, 1]

    assert conflict(3.2) and not conflict(10)


# Malformed files


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("<?xml", "<!-- licence -->\n<?xml", "declaration not at start.*above any comment"),
        ("</planView>", "</plan>", "mismatched tag"),
        ('hdg="0"', 'hdg="east"', "hdg of <geometry> is 'east'"),
        (' hdg="0"', "", "hdg of <geometry> is missing"),
        ('<road name="" id="1"', "<road", "id of <road> is missing"),
        ('<lane id="-2"', '<lane id="-2.5"', "whole number"),
        ('<lane id="-2"', '<lane id="-1"', "two lanes"),
        ('length="400"><line/>', 'length="-4"><line/>', "length -4"),
        ('length="400" junction', 'length="-4" junction', "between 0 and"),
        ('<signal id="9" s="50"', '<signal id="9" s="half"', "s of <signal> is 'half'"),
    ],
)
@pytest.mark.parametrize("blank_lines", [0, 3])
def test_a_malformed_map_gets_its_line_and_cause(old, new, cause, blank_lines):
    text = maps.with_children(maps.STRAIGHT, 1, f"<signals>{signal(206, id=9, s=50)}</signals>")
    text = "\n" * blank_lines + text.replace("><", ">\n<").replace(">\n<line/>", "><line/>")
    line = text[: text.index(old)].count("\n") + 1 + new.count("\n")
    with pytest.raises(TownError, match=rf"\.xodr:.* line {line}\b.*{cause}"):
        town_of(text.replace(old, new, 1))
