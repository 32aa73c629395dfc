"""The leaderboards' rules. Values are worked by hand from scenario_runner's criteria and the statistics manager."""

import json
import re

import numpy as np
import pytest
from maps import SIGNALLED, STRAIGHT, document, lane, road, section, width
from scripted_car import ScriptedCar

from manege.envs.driving.scoring.leaderboard import allowed_seconds, penalty, time_rule

VERSIONS_2 = ("2.0", "2.1", "bench2drive")
LIGHT, SIGN = (SIGNALLED.replace("KIND", kind) for kind in ("1000001", "206"))  # with the line at x = 56


@pytest.mark.parametrize(
    ("rules", "counts", "outside", "speed_shares", "expected"),
    [
        ("1.0", [1, 1, 1, 1, 1], 0, [0.5], 0.1092),
        ("1.0", [0, 0, 0, 2, 0], 0.1, [], 0.441),
        ("2.0", [0, 1, 0, 0, 0], 0, [0.5], 0.51),
        ("2.0", [0, 0, 0, 0, 0], 0, [1.7, 0.0, 0.5], 0.7 * 0.85),
        ("2.1", [1, 1, 1, 1, 1], 0, [1], 1 / 3.95),
        ("2.1", [0, 0, 0, 2, 0], 0.5, [0.5], 0.25),
        ("bench2drive", [1, 1, 1, 1, 1], 0.5, [0.1, 0.1], 0.0546),
    ],
)
def test_penalties(rules, counts, outside, speed_shares, expected):
    assert penalty(rules, counts, outside, *speed_shares) == pytest.approx(expected)


@pytest.mark.parametrize(("name", "n_records"), [("autopilot_longest6", 36), ("sample_result", 60)])
def test_the_published_scores_follow_from_their_infractions(name, n_records, data):
    records = json.loads((data / "results" / f"{name}.json").read_text())["_checkpoint"]["records"]
    assert len(records) == n_records
    for record in records:
        infractions, scores = record["infractions"], record["scores"]
        kinds = ("collisions_pedestrian", "collisions_vehicle", "collisions_layout", "red_light", "stop_infraction")
        counts = [len(infractions[kind]) for kind in kinds]
        if "longest6" in name:  # that benchmark lists stop signs, but does not charge them
            counts[-1] = 0
        shares = [float(re.search(r"([\d.]+)%", text)[1]) / 100 for text in infractions["outside_route_lanes"]]
        score = scores["score_route"] * penalty("1.0", counts, sum(shares))
        assert score == pytest.approx(scores["score_composed"], rel=6e-5 if shares else 1e-12)  # shares are rounded


def test_time_limits():
    assert allowed_seconds(time_rule("1.0"), 999.0, 0.0) == 804
    assert allowed_seconds(time_rule("2.0"), 999.0, 15.0) == 450
    assert allowed_seconds(time_rule("bench2drive"), 999.0, 15.0) == 200


def test_each_metre_earns_time_at_a_tenth_of_the_limit_that_holds_there():
    car = ScriptedCar(rules="2.1").drive(10.02, speed=25)
    car.world.speed_limit_mps[:] = 25
    car.drive(60.02, speed=25).stand(4000, speed=0.2)
    # 300 s + 10.02 m / (0.833 m/s) + 50 m / (2.5 m/s) = 332.02 s
    assert (car.measures["ending"], car.seconds) == ("timed_out", 332.1)


@pytest.mark.parametrize(
    ("rules", "speed", "ending", "seconds"),
    [("bench2drive", 0.2, "timed_out", 200), ("bench2drive", 0.09, "blocked", 60), ("2.0", 0.09, "blocked", 180)],
)
def test_a_car_that_gets_nowhere(rules, speed, ending, seconds):
    car = ScriptedCar(rules=rules).stand(2500, speed=speed)
    assert (car.measures["ending"], car.seconds, car.measures["driving_score"]) == (ending, seconds, 0)


@pytest.mark.parametrize(
    ("rules", "expected"), [("1.0", 1), ("2.0", 0.85**4), ("2.1", 1 / (1 + 4 * 0.2)), ("bench2drive", 1)]
)
def test_half_the_speed_of_all_traffic_is_charged_for_each_quarter(rules, expected):
    car = ScriptedCar(rules=rules, vehicles=2)
    car.put(1, 300, speed=15)  # far away, and still part of the mean
    car.put(2, 50, y=5.25, speed=25)
    assert car.drive(speed=10).measures["penalty"] == pytest.approx(expected) and car.measures["success"]


@pytest.mark.parametrize(("end_m", "shares"), [(24, []), (60, [0.5, 2.0]), (94, [0.5, 2, 2]), (96, [0.5, 2, 2, 2])])
def test_only_finished_quarters_count_and_the_last_from_95_percent(end_m, shares):
    car = ScriptedCar(rules="2.0", vehicles=1)
    car.put(1, 300, speed=10)
    car.drive(min(end_m, 25), speed=5).drive(end_m, speed=20).step(end_m, y=40, speed=20)
    assert car.measures["speed_shares"] == shares and car.kinds == ["static_collision"]
    assert car.measures["penalty"] == pytest.approx(0.65 * (0.85 if shares else 1))


def test_with_no_traffic_nothing_is_slow():
    assert ScriptedCar(rules="2.1").drive(speed=2).measures["driving_score"] == 100


def test_the_way_outside_the_lanes_is_a_share_of_the_completed_part():
    car = ScriptedCar(rules="1.0").drive(20).drive(30, y=-1.75).drive(40)
    car.step(40, y=-1.75 - 30)
    assert car.measures["outside_lanes"] == pytest.approx(10 / 40) and car.measures["ending"] == "off_route"
    assert car.measures["driving_score"] == pytest.approx(40 * 0.75 * 0.65)  # it left all lanes, too


@pytest.mark.parametrize(("rules", "margin_m"), [("1.0", 1.3), *((rules, 0.5) for rules in VERSIONS_2)])
def test_the_sidewalk_is_no_collision_but_is_outside_beyond_the_margin(rules, margin_m):
    inside = ScriptedCar(rules=rules).drive(y=7 + margin_m - 0.02, speed=25).measures
    assert inside["driving_score"] == 100 and inside["success"]
    car = ScriptedCar(rules=rules).drive(25, y=7 + margin_m + 0.02, speed=25).drive(speed=25)
    assert car.measures["driving_score"] == pytest.approx(75) and not car.kinds
    assert car.measures["success"] == (rules != "bench2drive")


def test_beyond_the_sidewalk_is_a_static_collision_and_training_ends_at_the_kerb():
    car = ScriptedCar(rules="2.0").drive(10, y=9.9).stand(1, y=10.1, speed=5).drive(y=9.9)
    assert car.kinds == ["static_collision"]
    assert ScriptedCar().drive(10, y=7.4).drive(11, y=7.6).measures["ending"] == "collision"


@pytest.mark.parametrize(("kind", "outside"), [("parking", 0), ("shoulder", 1)])
def test_a_parking_lane_is_inside(kind, outside):
    street = document(road(1, 200, sections=section(0, lane(-1), lane(-2, width(2.5), kind), lane(-3, type="border"))))
    assert ScriptedCar(street, rules="2.1").drive(y=6.45, speed=25).measures["outside_lanes"] == outside
    assert ScriptedCar(street, rules="2.1").drive(y=6.55, speed=25).measures["outside_lanes"] == 1


def test_a_fast_car_does_not_jump_a_median():
    street = document(road(1, 200, sections=section(0, lane(-1), lane(-2, width(1.5), "median"), lane(-3))))
    car = ScriptedCar(street).drive(10, y=3.2, speed=25)
    car.step(11.5, y=5.2, speed=25)
    assert car.measures["ending"] == "collision"


def hit(car, slot, speed=5.0):
    """Let a walker touch the car for one step."""
    car.put(slot, car.x + 1, is_walker=True)
    car.stand(1, speed=speed)
    car.world.actors.is_walker[0, slot] = False
    return car


@pytest.mark.parametrize(("rules", "speed", "count"), [("1.0", 0.0, 1), ("2.0", 0.09, 0), ("2.0", 0.1, 1)])
def test_in_version_2_a_standing_car_is_not_to_blame(rules, speed, count):
    car = ScriptedCar(rules=rules, walkers=1).drive(10).stand(2)
    assert len(hit(car, 1, speed).drive(speed=25).kinds) == count


@pytest.mark.parametrize(
    ("rules", "apart_m", "count"), [("1.0", 2.9, 1), ("1.0", 3.1, 2), ("2.1", 4.9, 1), ("2.1", 5.1, 2)]
)
def test_collisions_in_one_place_are_one(rules, apart_m, count):
    car = hit(ScriptedCar(rules=rules, walkers=2).drive(10), 1).drive(10 + apart_m)
    assert len(hit(car, 2).drive(speed=25).kinds) == count


@pytest.mark.parametrize("rules", ["1.0", "2.0"])
@pytest.mark.parametrize(("away_m", "count"), [(4.9, 1), (5.1, 2)])
def test_a_place_is_forgotten_5_m_on(rules, away_m, count):
    car = hit(ScriptedCar(rules=rules, walkers=2).drive(10), 1).drive(10 + away_m).drive(10)
    assert len(hit(car, 2).drive(speed=25).kinds) == count


@pytest.mark.parametrize(("steps", "between", "count"), [(45, False, 1), (46, False, 2), (0, True, 3)])
def test_only_the_actor_that_was_hit_last_is_free_for_5_s(steps, between, count):
    car = hit(ScriptedCar(rules="2.0", walkers=2).drive(10), 1).drive(20, speed=25).stand(steps)
    if between:
        hit(car, 2).drive(30, speed=25)
    assert len(hit(car, 1).drive(speed=25).kinds) == count


@pytest.mark.parametrize("speed", [5, 25])
@pytest.mark.parametrize(("rules", "reach"), [("1.0", 0.4), ("2.0", 0.6)])
def test_how_far_a_red_line_reaches(rules, reach, speed):
    for widths, kinds in ((reach - 0.01, ["red_light"]), (reach + 0.01, [])):
        assert ScriptedCar(LIGHT, rules=rules, signals=True).drive(y=1.75 + 3.5 * widths, speed=speed).kinds == kinds


@pytest.mark.parametrize("text", [LIGHT, SIGN], ids=["light", "sign"])
def test_no_step_jumps_a_line_and_two_lanes_lines_cost_once(text):
    street = text.replace(section(0, lane(1), lane(-1)), section(0, lane(1), lane(-1), lane(-2)))
    for start_m in np.linspace(0.1, 2.5, 7):
        car = ScriptedCar(street, rules="bench2drive", signals=True).drive(start_m, speed=25).drive(y=3.5, speed=25)
        assert len(car.world.stop_lines.width_m) == 2 and len(car.kinds) == 1 and not car.measures["success"]


# The trigger volume of 3.15 m ends at the line, so its centre is 1.575 m before it. 2.x enlarges it by a fifth.
@pytest.mark.parametrize(
    ("rules", "first_m", "last_m"),
    [("2.0", -1.575 - 4, -1.575 + 1.2 * 1.575), ("1.0", -3.15 - 20, 0), ("training", -8, 0.8 * 2.451)],
)
def test_where_a_stop_counts(rules, first_m, last_m):
    for at_m, is_run in ((first_m - 0.05, 1), (first_m + 0.05, 0), (last_m - 0.05, 0), (last_m + 0.05, 1)):
        car = ScriptedCar(SIGN, rules=rules, signals=True).drive(56 + at_m, speed=10).stand(1).drive(speed=10)
        assert car.kinds == ["stop_sign"] * is_run


def test_a_stop_far_back_does_not_hide_the_sign_from_the_policy():
    car = ScriptedCar(SIGN, rules="1.0", signals=True).drive(41).stand(1).drive(46)
    assert car.scorer.signals.sign_m[0] == pytest.approx(10) and car.scorer.signals.pending[0] == 0


@pytest.mark.parametrize("rules", ["1.0", "2.1"])
@pytest.mark.parametrize(("aside_m", "end_x"), [(14.9, 100), (15.1, 42.5)])
def test_30_percent_of_the_route_from_over_15_m_away_ends_it(rules, aside_m, end_x):
    car = ScriptedCar(rules=rules).drive(10, speed=25).drive(90, y=1.75 + aside_m, speed=25).drive(speed=25)
    assert car.x == end_x and car.measures["ending"] == ("completed" if end_x == 100 else "off_route")


def test_30_m_back_along_the_route_is_off_it_too():
    car = ScriptedCar(rules="2.1").drive(50.5).drive(0)
    assert car.measures["ending"] == "off_route" and car.x == pytest.approx(20, abs=0.5)


def test_a_saved_episode_remembers_its_quarters_collisions_and_time():
    one, other = (ScriptedCar(STRAIGHT, rules="2.1", vehicles=1, walkers=2) for _ in range(2))
    one.put(1, 300, speed=10)
    hit(one.drive(30), 2)
    other.env.simulator.load_state_dict(one.env.simulator.state_dict())
    other.x = one.x
    assert hit(one, 3).drive().measures == hit(other, 3).drive().measures
    assert one.measures["penalty"] == pytest.approx(1 / (1 + 1 + 4 * 0.2))
    np.testing.assert_equal(one.scorer.state_dict(), other.scorer.state_dict())
