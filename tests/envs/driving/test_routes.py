import maps
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from maps import plan_route
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import connected_components, dijkstra

from manege.envs.driving.map.errors import TownError
from manege.envs.driving.map.opendrive.geometry import Arc
from manege.envs.driving.map.opendrive.writer import Pose, biarc
from manege.envs.driving.map.towns import GROUPS, load_towns, town_opendrive
from manege.envs.driving.routing.planner import random_route


def network_of(tmp_path, text):
    (tmp_path / "town.xodr").write_text(text)
    return load_towns("town.xodr")[0].network


def segments_of(network, lane):
    return [index for index, segment in enumerate(network.segments) if segment.lane.lane == lane]


def as_matrix(network):
    return csr_matrix((network.costs_m, (network.sources, network.targets)), shape=(len(network.segments),) * 2)


def test_a_route_changes_lane_smoothly_to_reach_its_goal(tmp_path):
    network = network_of(tmp_path, maps.STRAIGHT)
    points = plan_route(network, segments_of(network, -1)[0], segments_of(network, -2)[5]).points
    assert (points[0, 1], points[-1, 1]) == pytest.approx((1.75, 5.25), abs=0.1)
    assert np.abs(np.diff(points[:, 2])).max() < 0.12


def test_no_route_crosses_a_line_that_forbids_it_or_turns_round(tmp_path):
    network = network_of(tmp_path, maps.STRAIGHT.replace('laneChange="both"', 'laneChange="none"'))
    for other_lane in (-2, 1):
        assert plan_route(network, segments_of(network, -1)[0], segments_of(network, other_lane)[5]) is None


def test_a_lane_that_opens_from_nothing_is_entered_where_it_is_wide(tmp_path):
    network = network_of(tmp_path, maps.WIDENING)
    points = plan_route(network, segments_of(network, -1)[0], segments_of(network, -2)[-1]).points
    before_it_is_wide = points[points[:, 0] < 54]
    np.testing.assert_allclose(before_it_is_wide[:, 1], 1.25 - 0.005 * before_it_is_wide[:, 0], atol=0.01)


def test_no_route_leads_through_a_place_where_the_road_has_no_width(tmp_path):
    pinched = maps.lane(-1, maps.width(3.5) + maps.width(0, at=150) + maps.width(3.5, at=165))
    network = network_of(tmp_path, maps.document(maps.road(1, 400, sections=maps.section(0, maps.lane(1), pinched))))
    lane = segments_of(network, -1)
    assert len(plan_route(network, lane[0], lane[9]).points) > 120
    assert plan_route(network, lane[0], lane[-1]) is None


def test_a_town_with_no_long_route_is_refused_with_the_cure(tmp_path):
    with pytest.raises(TownError, match=r"no route of 300 m.*env\.route_length"):
        random_route(network_of(tmp_path, maps.WIDENING), np.random.default_rng(0), 300, 2)


def test_routes_are_as_short_as_scipys():
    network = load_towns("test-0")[0].network
    costs = dijkstra(as_matrix(network), indices=0)
    for goal in np.flatnonzero(network.can_stop)[1::7]:
        # The costs add a toll for each lane change, so the length is a little under them.
        assert 0.85 * costs[goal] - 12 < len(plan_route(network, 0, goal).points) < costs[goal] + 3


@given(st.integers(0, 2**32), st.sampled_from(["test-0", "test-1", "train-2"]))
def test_a_random_route_is_long_enough_evenly_spaced_and_drivable(seed, town):
    network = load_towns(town)[0].network
    route = random_route(network, np.random.default_rng(seed), 300, 2)
    steps = np.hypot(*np.diff(route.points[:, :2], axis=0).T)
    assert steps.sum() >= 299.5 and route.n_junctions >= 2
    np.testing.assert_allclose(steps, 1, atol=0.01)
    assert np.abs(np.diff(np.unwrap(route.points[:, 2]))).max() < 1 / 3.72  # the car's tightest circle


@settings(max_examples=10)
@given(st.integers(100, 10**6))
def test_every_lane_of_a_generated_town_joins_the_next_and_can_be_reached(number):
    network = load_towns(f"train-{number}")[0].network
    ends = np.array([network.segments[via].points[-1] for via in network.vias])
    starts = np.array([network.segments[target].points[0] for target in network.targets])
    assert np.abs(ends - starts).max() < 1e-3
    assert np.diff(network.first_edge).min() > 0
    _, labels = connected_components(as_matrix(network), connection="strong")
    assert np.bincount(labels).max() > 0.9 * len(labels)


def test_generated_towns_have_both_kinds_of_junction_and_several_lanes():
    segments = [(town.network, segment) for town in load_towns("test") for segment in town.network.segments]
    assert {abs(segment.lane.lane) for _, segment in segments} == {1, 2, 3}
    arms = {}
    for network, (source, target) in (
        (t.network, edge) for t in load_towns("test") for edge in zip(t.network.sources, t.network.targets)
    ):
        before, after = network.segments[source], network.segments[target]
        if before.junction is None and after.junction is not None:
            arms.setdefault((id(network), after.junction), set()).add(before.lane.road)
    assert {len(roads) for roads in arms.values()} == {3, 4}


def test_no_town_is_in_two_groups():
    documents = [town_opendrive(f"{group}-{index}") for group, count in GROUPS.items() for index in range(count)]
    assert len({document[200:] for document in documents}) == len(documents)


@given(st.floats(10, 80), st.floats(-30, 30), st.floats(-2, 2))
def test_a_biarc_arrives_at_its_end(x, y, heading):
    end = Pose(complex(x, y), np.exp(1j * heading))
    position, direction = 0j, 1 + 0j
    for _, length, curvature in biarc(Pose(position, direction), end):
        u, v, turn = Arc(curvature).local(np.array([length]))
        position, direction = position + direction * complex(u[0], v[0]), direction * np.exp(1j * turn[0])
    assert (position, direction) == pytest.approx(tuple(end), abs=1e-4)
