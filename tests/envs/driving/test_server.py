"""The CARLA world, through the real client, against the loopback server. No Traffic Manager is ever started."""

import socket
import subprocess
import sys
from contextlib import closing
from unittest.mock import MagicMock, call

import numpy as np
import pytest

import manege
from manege.envs.common.batch import SimulatorLost
from manege.envs.driving.server.weather import Weather
from manege.envs.driving.server_settings import WEATHER_GROUPS

carla = pytest.importorskip("carla")
from carla_server import CAR, WALKER, LoopbackServer  # noqa: E402

from manege.envs.driving.server import background, conformance  # noqa: E402
from manege.envs.driving.server import world as carla_world  # noqa: E402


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
    assert conformance.main([server.address]) == 0
    printed = capsys.readouterr().out
    assert printed.count("ok  ") == len(conformance.CHECKS) and "24 of 24 stop lines" in printed
    # Its curvature is tan(35 degrees * steer) / 2.9 m, and the fitted car's about 0.278 * steer.
    assert float(printed.partition("it turns ")[2].split()[0]) == pytest.approx(0.61 / 2.9 / 0.278, abs=0.08)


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


def test_a_town_is_kept_for_many_episodes(server):
    with opened(server, town=["Town01", "Town02"]) as env:
        visits = [(env.reset(seed=seed), env.simulator.world.connection.world.id)[1] for seed in (0, *[None] * 5)]
        assert len(set(visits)) == 1
        names = [(env.reset(seed=k), env.simulator.world.connection.world.get_map().name)[1] for k in range(18, 22)]
    assert names == ["Carla/Maps/Town01"] * 2 + ["Carla/Maps/Town02"] * 2


def test_the_birdview_and_the_expert_see_background_traffic(server, monkeypatch):
    class StandIn(background.BackgroundTraffic):
        def populate(self, n_vehicles, n_walkers, car, rng):
            counts.append((n_vehicles, n_walkers))
            places = [carla.Transform(carla.Location(*env.simulator.routes.points[0, k, :2], 0)) for k in (25, 15)]
            places[1].location += carla.Location(4, 4, 0)
            find = self.world.get_blueprint_library().find
            self._spawn([carla.command.SpawnActor(find(kind), place) for kind, place in zip((CAR, WALKER), places)])

    counts = []
    monkeypatch.setattr(carla_world, "BackgroundTraffic", StandIn)
    with opened(server, vehicles=7, walkers=[3, 3], birdview_channels=15) as env:
        birdview = env.reset(seed=0)[0]["birdview"]
        assert counts == [(7, 3)] and birdview[6].any() and birdview[10].any()
        for _ in range(200):
            observation, _, terminated, _, _ = env.step(env.expert_action())
            assert not terminated
        assert observation["state"][4] == 0 and 15 < env.simulator.routes.covered_m()[0] < 20
        env.reset()
        kinds = [actor.type_id for actor in env.simulator.world.connection.world.get_actors()]
    assert (kinds.count(CAR), kinds.count(WALKER)) == (2, 1)


def test_background_traffic_asks_carla_for_what_the_manual_says(monkeypatch):
    api, client, world = MagicMock(), MagicMock(), MagicMock()
    monkeypatch.setattr(background, "carla", api)
    places = [carla.Transform(carla.Location(x, 0, 0)) for x in (5, 20, 30, 40)]
    world.get_map().get_spawn_points.return_value = places
    world.get_blueprint_library().filter.return_value = [MagicMock()]
    world.get_random_location_from_navigation.side_effect = [None, *(place.location for place in places)] * 9
    world.get_actors.side_effect = lambda ids: controllers[: len(ids)]
    controllers, ids = [MagicMock(), MagicMock()], iter(range(100))
    client.apply_batch_sync.side_effect = lambda batch: [MagicMock(actor_id=next(ids), error="") for _ in batch]

    traffic, rng = background.BackgroundTraffic(client, world), np.random.default_rng(0)
    traffic.populate(0, 0, carla.Location(), rng)
    assert not client.method_calls
    traffic.populate(9, 2, carla.Location(), rng)
    manager = client.get_trafficmanager.return_value
    assert sorted(c.args[1].location.x for c in api.command.SpawnActor.call_args_list[:3]) == [20, 30, 40]
    assert api.command.SetAutopilot.call_args_list == [call(api.command.FutureActor, True, manager.get_port())] * 3
    manager.set_synchronous_mode.assert_called_once_with(True)
    manager.set_random_device_seed.assert_called_once()
    assert all(1 <= controller.set_max_speed.call_args.args[0] <= 2 for controller in controllers)
    assert traffic.dismiss() == [6, 5, 4, 3, 2, 1, 0] and all(controller.stop.called for controller in controllers)
    traffic.close()
    assert manager.method_calls[-2:] == [call.set_synchronous_mode(False), call.shut_down()]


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
        "print(flush=True)\n"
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
        LoopbackServer(town02, version="0.9.15") as old,
    ):
        closed.bind(("127.0.0.1", 0))
        for address, keys, words in (
            (f"127.0.0.1:{closed.getsockname()[1]}", {}, "does not answer .Connection refused"),
            (f"127.0.0.1:{mute.getsockname()[1]}", {"server_timeout": 0.3}, "no CARLA answered in 0.3 s"),
            (old.address, {}, "version 0.9.15, and the client 0.9.16"),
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
