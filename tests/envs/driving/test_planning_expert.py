"""The expert for scenarios: its geometry and pedals against references, and its driving, undisturbed and pushed."""

import math

import numpy as np
import pytest
from matplotlib.path import Path
from scenario_rides import blind_action

import manege
from manege.envs.common.batch import Outcome
from manege.envs.driving.car.dynamics import Cars, drive
from manege.envs.driving.car.parameters import load_car
from manege.envs.driving.expert.planning.path import Box, gap_between
from manege.envs.driving.expert.planning.response import acceleration_under, build_response, pedal_for
from manege.envs.driving.settings import DrivingSettings
from manege.envs.driving.task import open_task

KEYS = {"observations": ["state"], "traffic": "local", "speed_limits": True, "car": "mkz_2020", "town": "validation"}
KEYS |= {"route_length": 100, "route_junctions": 0, "rules": "2.0", "time_limit": 100}


def outline(box):
    heading = complex(box.cos, box.sin)
    corners = [complex(box.x, box.y) + heading * complex(a * box.length, b * box.width) for a, b in CORNERS]
    return Path([(corner.real, corner.imag) for corner in corners])


CORNERS = [(1, 1), (1, -1), (-1, -1), (-1, 1), (1, 1)]


def test_the_gap_between_boxes_is_negative_exactly_where_their_outlines_overlap():
    rng, overlaps = np.random.default_rng(0), []
    for _ in range(500):
        one, other = (
            Box(*rng.uniform(-3, 3, 2), math.cos(yaw), math.sin(yaw), *rng.uniform(0.2, 2.5, 2))
            for yaw in rng.uniform(0, math.tau, 2)
        )
        overlaps.append(outline(one).intersects_path(outline(other)))
        assert (gap_between(one, other) < 0) == overlaps[-1]
    assert 100 < sum(overlaps) < 400


@pytest.mark.parametrize("car", ["mkz_2017", "mkz_2020"])
@pytest.mark.parametrize(("speed", "mps2"), [(14.0, 0.0), (14.0, -5.0), (20.0, 1.5), (22.0, -1.0)])
def test_the_pedal_for_an_acceleration_gives_it_in_the_fitted_car(car, speed, mps2):
    physics, cars = load_car(car).physics, Cars.empty(1)
    response, speeds = build_response(physics)[0], [speed]
    assert acceleration_under(response, speed, pedal_for(response, speed, mps2)) == pytest.approx(mps2)
    cars.cruise(physics, 0, speed)
    for _ in range(12):
        pedal = pedal_for(response, speeds[-1], mps2)
        controls = np.array([[max(pedal, 0), 0, max(-pedal, 0)]], float)
        drive(physics, cars, controls, 0.1, np.zeros((1, 3)), np.zeros(1), np.zeros((1, 2)), np.zeros(1))
        speeds.append(cars.speed[0])
    assert speeds[-1] - speeds[2] == pytest.approx(mps2, abs=0.8)


def successes(kind, act=lambda task, step: task.expert_action(), n=6):
    task, outcome, results = open_task(DrivingSettings(**KEYS, scenarios=[kind]), n), Outcome.empty(n), {}
    for index in range(n):
        task.reset(index, 100 + index)
    for step in range(1001):
        task.step(act(task, step), outcome)
        for index in np.flatnonzero(outcome.terminated | outcome.truncated):
            results.setdefault(index, task.final_info(index)["is_success"])
            task.reset(index, 0)
        if len(results) == n:
            break
    return sum(results.values())


@pytest.mark.parametrize(
    "kind", ["ParkedObstacleTwoWays", "MergerIntoSlowTraffic", "ParkingCrossingPedestrian", "YieldToEmergencyVehicle"]
)
def test_the_expert_passes_what_a_driver_that_sees_no_actor_fails(kind):
    assert successes(kind) >= 5
    assert successes(kind, lambda task, _: blind_action(task)) <= 2


def test_the_expert_recovers_from_pushes_while_it_passes_an_accident():
    rng = np.random.default_rng(0)

    def pushed(task, step):
        action = task.expert_action()
        if step % 25 < 3:
            action += rng.uniform(-1, 1, action.shape) * [0.6, 0.06]
        return action

    assert successes("Accident", pushed) >= 5


def test_the_expert_reads_no_script_and_remembers_nothing():
    """A new expert, in a world whose scenarios have been wiped, acts as the one that drove there."""
    task = open_task(DrivingSettings(**KEYS, scenarios="all"), 46)
    for index in range(46):
        task.reset(index, index)
    for _ in range(90):
        task.step(task.expert_action(), Outcome.empty(46))
    expected = task.expert_action()
    del task._expert
    task.world.scenarios = task.world.traffic = task.world.scenario_flags = task.sampler = None
    np.testing.assert_array_equal(task.expert_action(), expected)


@pytest.mark.slow
def test_the_expert_passes_nine_in_ten_of_all_types():
    changes = {"env.town": "validation", "env.time_limit": 100}
    result = manege.run_evaluation("expert", "carla", preset="leaderboard", changes=changes, episodes=184)
    assert result["summary"]["success"]["mean"] >= 0.9
