"""The CARLA world, through the real client, against the loopback server. No Traffic Manager is ever started."""

import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from unittest.mock import patch

import maps
import numpy as np
import pytest

import manege
from manege.envs.common.batch import SimulatorLost
from manege.envs.driving.car.logs import read_log, write_log
from manege.envs.driving.car.parameters import load_car
from manege.envs.driving.car.replay import mean_errors, predict
from manege.envs.driving.embedded.world import EmbeddedWorld
from manege.envs.driving.server.weather import Weather
from manege.envs.driving.server_settings import WEATHER_GROUPS

carla = pytest.importorskip("carla")
from carla_server import LoopbackServer  # noqa: E402

from manege.envs.driving.server import conformance, manoeuvres  # noqa: E402


@pytest.fixture(autouse=True)
def _no_traffic_manager(monkeypatch):
    monkeypatch.setattr(
        carla.Client, "get_trafficmanager", lambda *_: pytest.fail("a test asked for a Traffic Manager")
    )


@pytest.fixture
def town02(data):
    return data / "towns" / "Town02.xodr"


@pytest.fixture(scope="module")
def server(data):
    with LoopbackServer(data / "towns" / "Town01.xodr", data / "towns" / "Town02.xodr") as server:
        yield server


def opened(server, **keys):
    return closing(manege.make_env("carla", **{"server": server.address, "town": "Town02"} | keys))


@pytest.mark.slow
def test_the_loopback_server_conforms_and_its_car_is_not_the_embedded_one(server, capsys):
    assert conformance.main([server.address, "--car", "MKZ_2020"]) == 0
    printed = capsys.readouterr().out
    assert printed.count("ok  ") == 10 and "24 of 24 stop lines" in printed and "Walkers walk: 20 of 20" in printed
    logs = [read_log(path) for path in Path("drive_logs").glob("mkz_2020-*.csv")]
    error_m = mean_errors(*(predict(load_car("mkz_2020").physics, log) for log in logs))["error_3s_m"]
    assert len(logs) == 8 and error_m > 1
    assert float(re.search(r"embedded one: .* ([.0-9]+) m after 3 s", printed)[1]) == pytest.approx(error_m, abs=0.02)


@pytest.mark.slow
def test_a_log_pairs_each_state_with_the_control_that_follows_it():
    Path("street.xodr").write_text(maps.STRAIGHT)
    with LoopbackServer("street.xodr") as server:
        logs = {log.name: log for log in manoeuvres.record_manoeuvres({"server": server.address})}
    for log in logs.values():
        write_log(Path(log.name), log)
        (throttle, steer, brake), speed = read_log(Path(log.name)).controls[:-1].T, log.speed[:-1]
        # The loopback car's own equations.
        expected = np.maximum(speed + 0.1 * (4 * throttle - 0.7 * (1 - throttle) * speed - 8 * brake), 0)
        np.testing.assert_allclose(log.speed[1:], expected, atol=1e-3)
        np.testing.assert_allclose(np.diff(log.yaw), 0.1 * expected * np.tan(steer * np.radians(50)) / 2.9, atol=1e-3)
    assert logs["coasting.csv"].speed.max() >= 25 and logs["coasting.csv"].speed[-1] < 0.1
    steering = logs["steering-15.csv"]
    assert np.abs(steering.speed[steering.controls[:, 1] != 0] - 15).max() < 1.5


@pytest.mark.parametrize("car", ["mkz_2017", "mkz_2020"])
def test_a_server_with_the_fitted_car_would_pass_and_its_logs_would_replay(car):
    """The manoeuvres and the check of the controls must suit the real cars, which the loopback car is not."""
    Path("pad.xodr").write_text(manoeuvres._pad())
    keys = {"town": "pad.xodr", "car": car, "vary_dynamics": False, "route_junctions": 0}
    world = manege.make_env("carla", **keys).simulator.world
    logs = {name: manoeuvres._record(world, name) for name in manoeuvres.MANOEUVRES}
    assert mean_errors(*(predict(load_car(car).physics, log) for log in logs.values()))["error_3s_m"] < 0.1
    assert logs["coasting"].speed.max() >= 25 and len(set(logs["coasting"].gear)) >= 4
    for speed in manoeuvres.STEER_AT_SPEED:
        log = logs[f"steering-{speed}"]
        sideways_mps2 = np.abs(np.diff(log.yaw) / 0.1 * log.speed[1:]).max()
        assert 2 < sideways_mps2 < 6 and log.speed[-50:].mean() == pytest.approx(speed, abs=1.5)
    with patch.object(conformance, "CarlaWorld", lambda settings: EmbeddedWorld(settings, 1)):
        assert conformance.controls_act(keys)


@pytest.mark.parametrize(("flags", "words"), [("--car mkz", "no car 'mkz'"), ("--logs file/logs", "cannot be made")])
def test_conformance_refuses_bad_flags_before_it_drives(flags, words, server, capsys):
    Path("file").touch()
    assert conformance.main([server.address, *flags.split()]) == 2
    assert words in capsys.readouterr().err and not Path("drive_logs").exists()


def test_the_conformance_test_can_fail(town02):
    with LoopbackServer(town02, mirrored_steering=True) as server, pytest.raises(conformance.Mismatch, match="yaw"):
        conformance.controls_act({"server": server.address, "town": "Town02"})


@pytest.mark.parametrize("name", ["town02", "the file", "test-1"])
def test_a_seed_starts_the_same_episode_in_both_worlds(name, server, town02):
    town = town02 if name == "the file" else name
    embedded = manege.make_env("carla", town="test-1" if name == "test-1" else town02, birdview_size=192)
    with opened(server, town=town, birdview_size=192) as env:
        theirs, ours = env.reset(seed=4)[0], embedded.reset(seed=4)[0]
        assert env.observation_space == embedded.observation_space and env.state_dict() is None
    assert np.mean(theirs["birdview"] != ours["birdview"]) < 3e-3  # the server rounds places to 32 bits
    np.testing.assert_allclose(theirs["state"], ours["state"], atol=1e-6)


@pytest.mark.slow
def test_walkers_walk_in_one_generated_town_after_another(server):
    for town in ("test-1", "test-2"):
        assert conformance.walkers_walk({"server": server.address, "town": town}).startswith("20 of 20")
    Path("bare.xodr").write_text(maps.document(maps.road(1, 400)))
    keys = {"server": server.address, "town": "bare.xodr", "route_junctions": 0}
    assert "no sidewalks" in conformance.walkers_walk(keys)


def test_a_town_is_kept_for_many_episodes(server):
    with opened(server, town=["Town01", "Town02"]) as env:
        visits = [(env.reset(seed=seed), env.simulator.world.connection.world.id)[1] for seed in (0, *[None] * 5)]
        assert len(set(visits)) == 1
        names = [(env.reset(seed=k), env.simulator.world.connection.world.get_map().name)[1] for k in range(18, 22)]
    assert names == ["Carla/Maps/Town01"] * 2 + ["Carla/Maps/Town02"] * 2


def test_lost_and_late_images_never_give_a_step_another_frame(town02):
    faults = {"lost_images": 9, "image_delay": 0.02, "refused_spawns": 11}  # over one route's tries
    with LoopbackServer(town02, **faults) as server, opened(server, camera=True) as env:
        env.reset(seed=0)
        world, images = env.simulator.world, []
        for _ in range(10):
            env.step([0.5, 0])
            images.append((world.camera_image(), world.frame))
        assert all(image[0, 0].tolist() == [30, 20, frame % 256] for image, frame in images)
        assert env.render().shape == (270 + 320, 480, 3)


def test_the_servers_three_cameras_fill_the_keys_of_the_embedded_ones(town02):
    keys = {"observations": ["cameras", "cmd", "traj", "traj_plot"], "camera_width": 64, "camera_height": 36}
    with LoopbackServer(town02, lost_images=3, image_delay=0.01) as server, opened(server, **keys) as env:
        assert env.observation_space == manege.make_env("carla", town="train-0", **keys).observation_space
        for seed in (0, 1):
            env.reset(seed=seed)
            observation, frame = env.step([0.5, 0])[0], env.simulator.world.frame % 256
            assert env.observation_space.contains(observation) and observation["traj_plot"].any()
            colours = observation["cameras"][:, 5, 7].reshape(3, 3).tolist()
            assert colours == [[(30 + yaw) % 256, 20, frame] for yaw in (0, -45, 45)]
        assert len(env.simulator.world.connection.world.get_actors().filter("sensor.camera.*")) == 3


def test_a_late_collision_still_ends_the_episode_and_not_the_next(town02):
    with LoopbackServer(town02, hit_delay=0.01) as server, opened(server, rules="1.0", time_limit=30) as env:
        env.reset(seed=0)
        info = {}
        while not info:
            *_, info = env.step([0.6, 0.3])
        assert info["measures"]["infractions"][0]["kind"] == "static_collision"
        env.reset(seed=1)
        for _ in range(30):
            env.step(env.expert_action())
        assert env.simulator.scorer.infractions.events == [[]]


def test_the_weather_is_drawn_from_its_group_or_changes_with_time(server):
    def weather(env):
        return env.simulator.world.connection.world.get_weather()

    with opened(server, weather="NEW") as env:
        seen = [(env.reset(seed=seed), weather(env))[1] for seed in range(6)]
    presets = [carla.WeatherParameters.SoftRainSunset, carla.WeatherParameters.WetSunset]
    assert all(one in presets for one in seen) and all(preset in seen for preset in presets)
    with opened(server, weather="dynamic_50") as env:
        first = (env.reset(seed=0), weather(env))[1]
        for _ in range(5):
            env.step([0, 0])
        assert weather(env).sun_altitude_angle != first.sun_altitude_angle
    assert len(WEATHER_GROUPS["all"]) == 14 and all(
        hasattr(carla.WeatherParameters, name) for name in WEATHER_GROUPS["all"]
    )
    day = [list(Weather("dynamic_1.0", np.random.default_rng(0)).changes(t).values()) for t in range(800)]
    np.testing.assert_allclose([np.min(day, axis=0), np.max(day, axis=0)], [[-90, 0, 0, 0], [50, 80, 90, 30]], atol=0.1)


def test_a_server_that_another_client_drives_is_left_alone(town02):
    program = (
        "import manege, sys; env = manege.make_env('carla', server=sys.argv[1], town='Town02'); env.reset()\n"
        "env.step([0, 0]); print(flush=True)\n"  # the first step may compile, and so pause
        "while True: env.step([0, 0])"
    )
    with (
        LoopbackServer(town02) as server,
        subprocess.Popen([sys.executable, "-c", program, server.address], stdout=subprocess.PIPE) as other,
    ):
        try:
            other.stdout.readline()
            with pytest.raises(manege.InputError, match=f"{server.address} is in use"):
                manege.make_env("carla", server=server.address, town="Town02")
            assert other.poll() is None
        finally:
            other.kill()


def test_a_world_that_a_dead_client_left_behind_is_loaded_anew(server):
    abandoned = manege.make_env("carla", server=server.address, town="Town02")
    abandoned.reset(seed=0)
    abandoned.simulator.world.connection.is_lost = True  # so it tidies nothing
    abandoned.close()
    with opened(server) as env:
        env.reset(seed=0)
        assert not env.simulator.world.actors.is_vehicle[0, 1:].any()
        client = env.simulator.world.connection.client
    assert not client.get_world().get_settings().synchronous_mode
    assert env.simulator.world.connection.client is None


def test_a_server_that_cannot_be_used_is_refused_by_its_address(server, town02):
    with (
        socket.create_server(("127.0.0.1", 0)) as mute,
        socket.socket() as closed,
        LoopbackServer(town02, version="0.10.0") as other,
    ):
        closed.bind(("127.0.0.1", 0))
        for address, keys, words in (
            (f"127.0.0.1:{closed.getsockname()[1]}", {}, "does not answer .Connection refused"),
            (f"127.0.0.1:{mute.getsockname()[1]}", {"server_timeout": 0.3}, "no CARLA answered in 0.3 s"),
            (other.address, {}, "version 0.10.0, and the client 0.9.16. CARLA 0.10 cannot import OpenDRIVE"),
            (server.address, {"town": "Town99"}, "cannot load the map 'Town99'.*Town01, Town02"),
            (server.address, {"server_restart": ["docker restart carla"]}, "each argument by itself"),
        ):
            with pytest.raises(manege.InputError, match=f"{address}.*{words}"):
                manege.make_env("carla", server=address, **keys)


def test_with_no_worker_a_crash_is_an_error_and_closing_asks_nothing_more(town02):
    with LoopbackServer(town02, crash_after=30) as server, opened(server, server_timeout=0.5) as env:
        env.reset(seed=0)
        with pytest.raises(SimulatorLost, match=f"{server.address} no longer answers"):
            for _ in range(30):
                env.step([0, 0])
        env.simulator.world.connection.client = None  # closing would fail if it asked anything
