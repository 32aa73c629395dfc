"""Lights and stop signs: reading them, their timing, and what they ask of the car."""

import numpy as np
import pytest
from maps import SIGNALLED, STRAIGHT, scene

from manege.envs.driving.map.stop_lines import build_stop_lines
from manege.envs.driving.map.towns import load_towns, town_opendrive


@pytest.mark.parametrize("name", ["Town01", "Town02", "Town04", "Town10HD", "train-0", "test-3"])
def test_the_governed_lanes_are_those_that_carla_finds(name, data):
    carla = pytest.importorskip("carla")
    source = name if "-" in name else str(data / "towns" / f"{name}.xodr")
    (town,) = load_towns(source)
    driving = {(segment.lane.road, segment.lane.lane) for segment in town.network.segments}
    theirs = {
        (mark.id, mark.type == "1000001", str(mark.road_id), lane)
        for mark in carla.Map(name, town_opendrive(source).decode()).get_all_landmarks()
        if mark.type in ("1000001", "206")
        for ends in mark.get_lane_validities()
        for lane in range(min(ends), max(ends) + 1)
        if (str(mark.road_id), lane) in driving
    }
    signs = [signal for signal in town.road_map.signals if not signal.is_painted]  # paint is no landmark
    assert theirs and {(s.id, s.is_light, s.lane.road, s.lane.lane) for s in signs} == theirs


def test_town02_has_a_line_at_each_of_its_24_junction_entries(data):
    (town,) = load_towns(str(data / "towns" / "Town02.xodr"))
    lines = build_stop_lines([town], True)
    assert len(lines.segment) == 24 and lines.is_light.all() and set(lines.n_phases) == {3}
    assert sorted(zip(lines.group, lines.phase)) == [(group, phase) for group in range(8) for phase in range(3)]
    for segment, position in zip(lines.segment, lines.position):
        for onward in town.network.following(segment):
            assert town.network.segments[onward].junction is not None
            np.testing.assert_allclose(town.network.segments[onward].points[0], position, atol=0.05)


def test_generated_towns_have_lights_and_stop_signs():
    towns = load_towns("validation")
    lines = build_stop_lines(towns, True)
    assert 0.4 < lines.is_light.mean() < 0.95


def test_the_lights_of_a_junction_take_turns_with_carlas_timing():
    env = scene(town="train-0", signals=True, rules="2.0")
    world, colours = env.simulator.world, []
    for _ in range(1800):  # whole cycles of three turns, and of four
        env.step([-1, 0])
        colours.append(2 * world.lights.is_red[0] + world.lights.is_yellow[0])
    lines, colours = world.stop_lines, np.array(colours)
    for line in np.flatnonzero(lines.is_light):
        cycles = 12 // lines.n_phases[line]
        assert np.bincount(colours[:, line])[:2].tolist() == [100 * cycles, 30 * cycles]
        rivals = (lines.group == lines.group[line]) & (lines.phase != lines.phase[line])
        assert (colours[colours[:, line] < 2][:, rivals] == 2).all()


def hold_light(env, since_green):
    env.simulator.world.traffic.timers.since_green[:] = since_green
    env.simulator.world.traffic.timers.cycle[:] = 10**6


def drive(env, policy, steps=600):
    for _ in range(steps):
        observation, reward, terminated, truncated, info = env.step(policy())
        if terminated or truncated:
            break
    return observation, reward, info


@pytest.mark.parametrize(("kind", "ending"), [("1000001", "red_light"), ("206", "stop_sign")])
def test_running_a_line_ends_training_once_the_tail_is_on_it(kind, ending):
    env = scene(SIGNALLED.replace("KIND", kind), signals=True)
    hold_light(env, 200 * (ending == "red_light"))
    _, reward, info = drive(env, lambda: [0.5, 0])
    state = env.simulator.world.state
    assert info["measures"]["ending"] == ending and info["exploration_prior"][0] == (1.0, 1.5)
    assert 0.8 * 2.451 <= state.position[0, 0] - 56 < 0.8 * 2.451 + 0.1 * state.velocity[0, 0]
    assert reward == pytest.approx(1 - abs(state.velocity[0, 0] - 6) / 6 - 1 - state.velocity[0, 0], abs=1e-4)


@pytest.mark.parametrize("since_green", [0, 100], ids=["green", "yellow"])
def test_a_light_that_is_not_red_may_be_passed(since_green):
    env = scene(SIGNALLED.replace("KIND", "1000001"), signals=True)
    measures = drive(env, lambda: hold_light(env, since_green) or [0.5, 0])[2]["measures"]
    assert measures["success"] and measures["driving_score"] == 100


def test_the_expert_waits_at_red_where_the_reward_asks_it_to_stand():
    env = scene(SIGNALLED.replace("KIND", "1000001"), signals=True, birdview_channels=15, birdview_size=192)
    hold_light(env, 200)
    observation, reward, info = drive(env, env.expert_action, 300)
    ahead_m = 56 - env.simulator.world.state.position[0, 0]
    assert not info and observation["state"][4] == 0 and 2.5 < ahead_m < 5.5 and reward > 0.9
    rows, columns = np.nonzero(observation["birdview"][14] == 255)
    assert np.ptp(rows) + 1 == 6 and rows.mean() + 0.5 == pytest.approx(152 - 5 * ahead_m, abs=0.6)
    assert np.ptp(columns) + 1 == 14  # 0.8 of a lane of 3.5 m
    hold_light(env, 0)
    assert np.unique(env.step([-1, 0])[0]["birdview"][11:], axis=None).tolist() == [0, 80, 255]
    assert drive(env, lambda: hold_light(env, 0) or env.expert_action())[2]["measures"]["driving_score"] == 100


def test_a_stop_sign_is_drawn_until_the_car_has_stopped_at_it():
    env = scene(SIGNALLED.replace("KIND", "206"), signals=True, birdview_channels=15)
    shown, speeds, info = [], [], {}
    while not info:
        observation, *_, info = env.step(env.expert_action())
        shown.append(observation["birdview"][14].any())
        speeds.append(observation["state"][4])
    last = np.flatnonzero(shown)[-1]
    assert speeds[last + 1] < 0.1 < speeds[last] and info["measures"]["driving_score"] == 100


def test_signals_count_only_when_they_are_asked_for():
    assert drive(scene(SIGNALLED.replace("KIND", "206")), lambda: [0.5, 0])[2]["measures"]["success"]
    assert drive(scene(STRAIGHT, signals=True), lambda: [0.5, 0])[2]["measures"]["success"]
