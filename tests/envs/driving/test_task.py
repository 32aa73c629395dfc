import maps
import numpy as np
import pytest

import manege
from manege.envs.driving.scoring.reward import is_off_route, step_terms


def until_the_end(env, act):
    for steps in range(1, 20_000):
        _, reward, terminated, truncated, info = env.step(act())
        if terminated or truncated:
            return steps, reward, terminated, info
    raise AssertionError("the episode never ended")


def test_the_birdview_has_hgails_geometry(on_a_straight):
    env = on_a_straight(lane_marks="painted", birdview_size=192)
    for _ in range(60):
        birdview = env.step(env.expert_action())[0]["birdview"]
    road, route, marks = birdview
    # The car is at column 96, at 5 px/m. The lanes reach 5.25 m to each side of it, and their outline 0.5 m more.
    assert np.flatnonzero(road[50]).tolist() == list(range(67, 125))
    assert np.flatnonzero(route[50]).tolist() == list(range(88, 104))
    assert route[:152, 96].all() and not route[166:].any()
    assert {int(c): int(marks[50, c]) for c in np.flatnonzero(marks[50])} == {69: 120, 104: 120, 122: 120}
    assert set(np.unique(birdview[:2])) == {0, 255}


def test_the_birdview_turns_with_the_car(on_a_straight):
    env = on_a_straight(birdview_size=192)
    env.simulator.world.state.yaw[0] = 0.3  # to the right, so the route leads off to the left
    route = env.step([0, 0])[0]["birdview"][1]
    assert np.flatnonzero(route[52]).mean() + 0.5 == pytest.approx(96 - 99.5 * np.tan(0.3), abs=1)


def test_the_state_is_the_last_control_the_gear_and_the_velocity(on_a_straight):
    env = on_a_straight()
    state = env.simulator.world.state
    for _ in range(10):
        before, (throttle, steer, brake, gear, forward, right) = (
            state.position[0].copy(),
            env.step([1, 0.5])[0]["state"],
        )
    assert (throttle, steer, brake, gear) == pytest.approx((1, 0.5, 0, 0.2))
    velocity = complex(*(state.position[0] - before)[:2]) / 0.1 * np.exp(-1j * state.yaw[0])  # in the car's frame
    assert (forward, right) == pytest.approx((velocity.real, velocity.imag), abs=0.4) and forward > 2 * right > 1
    assert env.step([-0.25, 0])[0]["state"][:3].tolist() == [0, 0, 0.25]
    assert on_a_straight(acc_as_action=False).step([0.5, -1, 0.25])[0]["state"][:3].tolist() == [0.5, -1, 0.25]


def test_the_reward_is_the_sum_of_its_terms():
    assert step_terms(6.0, 6.0, 0.0, 0.0, 0.01) == (1, 0, 0, 0)
    assert step_terms(4.5, 6.0, -1.0, 0.2, -0.02) == pytest.approx((0.75, -0.5, -0.2, -0.1))


@pytest.mark.parametrize(
    ("offset", "before", "expected"),
    [(3.5, 3.4, False), (3.6, 3.4, True), (3.9, 4.0, False), (4.1, 4.0, True), (4.0, 0.1, False)],
)
def test_leaving_the_route(offset, before, expected):
    assert is_off_route(offset, before, 3.5) == expected


def test_standing_for_90_seconds_fails_and_advises_going(on_a_straight):
    steps, reward, terminated, info = until_the_end(on_a_straight(), lambda: [0, 0])
    assert (steps, reward, terminated, info["measures"]["ending"]) == (900, -1, True, "blocked")
    assert info["exploration_prior"][0] == (2.5, 1)


def test_steering_away_fails_off_the_route(on_a_straight):
    env = on_a_straight()
    _, _, terminated, info = until_the_end(env, lambda: [0.6, -0.2])
    assert terminated and info["measures"]["ending"] == "off_route" and not info["is_success"]
    assert -4 < env.simulator.routes.progress.offset_m[0] < -3.5
    assert info["exploration_prior"] == ((2.5, 1), (1, 1))


def test_leaving_the_carriageway_is_a_collision_that_costs_the_speed(on_a_straight):
    env = on_a_straight(maps.OVERPASS)
    _, reward, terminated, info = until_the_end(env, lambda: [0.6, 0.2])
    speed, progress = np.hypot(*env.simulator.world.state.velocity[0]), env.simulator.routes.progress
    assert terminated and info["measures"]["ending"] == "collision"
    assert reward == pytest.approx(
        sum(step_terms(speed, 6.0, progress.offset_m[0], progress.heading_error[0], 0.0)) - 1 - speed
    )


def test_a_time_out_is_a_truncation_and_costs_nothing(on_a_straight):
    steps, reward, terminated, info = until_the_end(on_a_straight(time_limit=2), lambda: [0, 0])
    assert (steps, reward, terminated, info["is_success"]) == (20, 0, False, False)


@pytest.mark.parametrize(("road", "height"), [("1", 0), ("2", 14.7)])
def test_a_car_keeps_its_level_at_an_overpass_and_arrives_within_one_percent(on_a_straight, road, height):
    env = on_a_straight(maps.OVERPASS, road)
    _, _, terminated, info = until_the_end(env, env.expert_action)
    assert info["is_success"] and not terminated
    assert 0.99 < env.simulator.routes.completion(0) < 0.995
    assert env.simulator.world.state.position[0, 2] == pytest.approx(height, abs=0.5)


def test_an_endless_route_outlasts_its_first_goal():
    env = manege.make_env("carla", town="train-0", endless=True, time_limit=400)
    env.reset(seed=0)
    steps, _, _, info = until_the_end(env, env.expert_action)
    assert (steps, info["measures"]["ending"]) == (4000, "timed_out")
    assert info["measures"]["mean_speed"] * 400 > 2000


@pytest.mark.parametrize("town", ["train", "validation", "test", "Town01", "Town02", "Town04", "Town10HD"])
def test_the_expert_completes_98_percent_of_routes(town, request):
    if town.startswith("Town"):
        town = request.getfixturevalue("data") / "towns" / f"{town}.xodr"
    result = manege.run_evaluation("expert", "carla", changes={"env.town": town, "env.blank_birdview": True})
    assert result["summary"]["success"]["mean"] >= 0.98
    assert 5 < result["summary"]["mean_speed"]["mean"] < 6


def test_the_expert_keeps_the_speed_that_it_is_given():
    result = manege.run_evaluation("expert", "carla", changes={"env.expert_speed": 3, "env.town": "test-0"}, episodes=5)
    assert 2.6 < result["summary"]["mean_speed"]["mean"] < 3


@pytest.mark.parametrize("action", [[np.nan, 0], [0, 0, 0], 0.5])
def test_a_bad_action_is_refused(on_a_straight, action):
    with pytest.raises(ValueError, match="The actions"):
        on_a_straight().step(action)


def test_in_a_lapse_the_pedals_stay_as_they_were_and_the_steering_does_not(on_a_straight):
    env, rng = on_a_straight(pedal_lapses=0.4), np.random.default_rng(0)
    actions = rng.uniform((-0.6, -0.1), (0, 0.1), (800, 2))
    throttle, steer, brake = np.array([env.step(action)[0]["state"][:3] for action in actions]).T
    is_stuck = ~np.isclose(brake, -actions[:, 0])
    assert 0.25 < is_stuck.mean() < 0.55 and not throttle.any() and np.allclose(steer, actions[:, 1])
    assert (np.diff(brake)[is_stuck[1:]] == 0).all() and np.mean(is_stuck[1:][is_stuck[:-1]]) > 0.9
