"""The scripted expert with each car: giving way, stopping from speed, and whole routes in CARLA's towns."""

import numpy as np
import pytest
from maps import STRAIGHT, route_file, scene

import manege
from manege.envs.driving.car.parameters import load_car, save_car
from manege.envs.driving.expert import driver
from manege.envs.driving.expert.noise import ControlNoise
from manege.envs.driving.world import WorldState

CARS = ["mkz_2017", "mkz_2020"]


def drive_beside_a_vehicle(tmp_path, start_m, speed, **keys):
    """The route changes from the inner lane to the outer one, where a vehicle brakes only for what is in its lane."""
    (tmp_path / "street.xodr").write_text(STRAIGHT)
    (tmp_path / "street.xml").write_text(route_file([(100, 1.75, 0), (150, 1.75, 0), (185, 5.25, 0), (250, 5.25, 0)]))
    env = scene(town="street.xodr", routes="street.xml", rules="training", signals=False, vehicles=1, **keys)
    world, info = env.simulator.world, {}
    world.actors.position[0, 1], world.actors.heading[0, 1], world.actors.speed[0, 1] = (
        (start_m, 5.25, 0),
        (1, 0),
        speed,
    )

    def advance(envs):
        ahead_m, aside_m, _ = world.actors.position[0, 0] - world.actors.position[0, 1]
        if 0 < ahead_m < 15 and abs(aside_m) < 2:
            world.actors.speed[0, 1] = max(world.actors.speed[0, 1] - 0.5, 0)
        world.actors.position[0, 1, 0] += world.actors.speed[0, 1] / 10

    world.traffic.advance = advance
    while not info:
        *_, info = env.step(env.expert_action())
    return info["measures"]["ending"]


def test_the_expert_waits_for_a_faster_vehicle_before_it_changes_lane(tmp_path, monkeypatch):
    def endings():
        return [drive_beside_a_vehicle(tmp_path, start_m, 9.0) for start_m in range(40, 90, 10)]

    assert set(endings()) == {"completed"}
    monkeypatch.setattr(driver, "give_way", lambda *_: None)
    assert "collision" in endings()


@pytest.mark.parametrize("car", CARS)
def test_the_expert_stops_from_75_kmh_behind_a_standing_vehicle(car, tmp_path):
    (tmp_path / "street.xodr").write_text(STRAIGHT.replace("</road>", '<type s="0" type="motorway"/></road>'))
    (tmp_path / "street.xml").write_text(route_file([(1, 1.75, 0), (390, 1.75, 0)]))
    env = scene(town="street.xodr", routes="street.xml", rules="training", vehicles=1, speed_limits=True, car=car)
    world, speeds = env.simulator.world, []
    world.traffic.advance = lambda envs: None
    world.actors.position[0, 1], world.actors.heading[0, 1], world.actors.extent[0, 1] = (330, 1.75, 0), (1, 0), (2, 1)
    for _ in range(400):
        assert not env.step(env.expert_action())[2]
        speeds.append(world.state.velocity[0, 0])
    assert max(speeds) > 20.5 and speeds[-1] == 0 and 2 < 330 - 2 - 2.45 - world.state.position[0, 0] < 4


def test_hard_braking_ends_a_lapse():
    noise, rngs = ControlNoise(2, 0, 0, 0.9), [np.random.default_rng(0)] * 2
    noise.is_lapsing[:] = True
    state = WorldState.empty(2)
    state.control[:] = 0.5, 0, 0
    assert noise.apply(np.array([[0, 0, 0.3], [0, 0, 1.0]]), state, rngs).tolist() == [[0.5, 0, 0], [0, 0, 1]]


def test_a_push_on_the_steering_throws_a_fast_car_no_harder_than_a_slow_one():
    noise, rngs, state = ControlNoise(3, 0, 0.4, 0), [np.random.default_rng(0) for _ in range(3)], WorldState.empty(3)
    state.velocity[:, 0] = 2, 8, 24
    slow, brisk, fast = noise.apply(np.zeros((3, 3)), state, rngs)[:, 1]
    assert slow == brisk != 0 and fast * 24**2 == pytest.approx(brisk * 8**2)


def test_the_expert_stops_a_long_vehicle_behind_another(tmp_path):
    save_car(load_car("mkz_2017").model_copy(update={"length_m": 12.0}), tmp_path / "bus.json")
    env = scene(STRAIGHT, vehicles=1, car="bus.json")
    world = env.simulator.world
    world.traffic.advance = lambda envs: None
    world.actors.position[0, 1], world.actors.heading[0, 1], world.actors.extent[0, 1] = (50, 1.75, 0), (1, 0), (2, 1)
    assert not any(env.step(env.expert_action())[2] for _ in range(200))
    assert 2 < 50 - 2 - 6 - world.state.position[0, 0] < 4


@pytest.mark.slow
@pytest.mark.parametrize(("car", "speed_limits"), [("mkz_2017", True), ("mkz_2020", False), ("mkz_2020", True)])
def test_the_expert_drives_carlas_towns(car, speed_limits, data):
    towns = [str(path) for path in sorted((data / "towns").glob("*.xodr"))]
    keys = {"env.town": towns, "env.car": car, "env.speed_limits": speed_limits, "env.signals": True}
    result = manege.run_evaluation("expert", env="carla", changes=keys | {"env.vehicles": 20}, episodes=16)
    assert [episode["ending"] for episode in result["episodes"]] == ["completed"] * 16
    assert result["summary"]["driving_score"]["mean"] >= 95
