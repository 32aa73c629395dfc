"""The embedded world's cameras, and the sparse route."""

from itertools import pairwise

import numpy as np
import pytest

import manege
from manege.envs.driving.embedded.cameras.appearance import Material
from manege.envs.driving.embedded.cameras.scenery import build_scenery
from manege.envs.driving.map.towns import load_towns
from manege.envs.driving.observation.sparse_route import SparseRoutes, downsample_route
from manege.envs.driving.route import Command, Route
from manege.envs.driving.routing.planner import random_route
from manege.envs.driving.world import WorldState

EVERYTHING = ["birdview", "cameras", "cmd", "state", "traj", "traj_plot"]
PUBLISHED = {"camera_width": 256, "camera_height": 144}
MOUNTS = [(0.0, 0.0), (-0.25, -45.0), (0.25, 45.0)]  # y and yaw of the centre, left and right camera


def showing(env, materials):
    """(3, height, width): the share of each pixel that these materials cover."""
    looks = env.simulator.world.rig.looks
    for array in looks:
        array[:] = 0
    looks.palette[:, materials], looks.ambient[:], looks.visibility_m[:] = 255, 1, 1e12
    return env.simulator.observer.observe_for_video(0)["cameras"][::3] / 255


def pixel_of(ahead, right, up, camera):
    y, yaw = MOUNTS[camera]
    seen = complex(ahead - 1.2, right - y) * np.exp(-1j * np.radians(yaw))
    return 72 - 128 * (up - 1.3) / seen.real, 128 + 128 * seen.imag / seen.real


def place(world, slot, ahead, right, turn=0.0):
    yaw = world.state.yaw[0]
    offset = complex(ahead, right) * np.exp(1j * yaw)
    world.actors.position[0, slot] = world.state.position[0] + (offset.real, offset.imag, 0)
    world.actors.heading[0, slot] = np.cos(yaw + turn), np.sin(yaw + turn)


@pytest.mark.parametrize(("camera", "ahead", "right"), [(0, 7, 1.5), (1, 5, -3), (2, 4, 2.2)])
def test_each_mount_sees_a_walker_where_a_pinhole_would(camera, ahead, right):
    env = manege.make_env("carla", town="train-0", observations=EVERYTHING, walkers=1, **PUBLISHED)
    env.reset(seed=3)
    place(env.simulator.world, 1, ahead, right)
    rows, columns = np.nonzero(showing(env, slice(Material.CLOTHES, None))[camera] > 0.5)
    length, width = env.simulator.world.actors.extent[0, 1]
    corners = [(ahead + a, right + b, up) for a in (-length, length) for b in (-width, width) for up in (0, 1.8)]
    expected = np.array([pixel_of(*corner, camera) for corner in corners])
    assert [rows.min(), columns.min()] == pytest.approx(expected.min(axis=0), abs=1)
    assert [rows.max() + 1, columns.max() + 1] == pytest.approx(expected.max(axis=0), abs=1.5)


def test_a_vehicle_hides_a_walker_behind_it_and_not_one_before_it():
    env = manege.make_env("carla", town="train-0", observations=EVERYTHING, vehicles=1, walkers=1, **PUBLISHED)
    env.reset(seed=3)
    world, seen = env.simulator.world, {}
    for walker_m, vehicle_m in ((14, 9), (14, -30), (5, 9), (5, -30)):
        place(world, 1, vehicle_m, 0)
        place(world, 2, walker_m, 0)
        seen[walker_m, vehicle_m] = showing(env, slice(Material.CLOTHES, None))[0].sum()
    assert 0 < seen[14, 9] < 0.25 * seen[14, -30] and seen[5, 9] == seen[5, -30]


def test_the_road_ends_in_the_picture_where_it_ends_on_the_ground(on_a_straight):
    env = on_a_straight(observations=EVERYTHING, **PUBLISHED)
    road = showing(env, [Material.ASPHALT, Material.WHITE_PAINT])[0]
    for row in (84, 90, 100):
        ahead = 1.2 + 128 * 1.3 / (row + 0.5 - 72)
        edges = [pixel_of(ahead, right, 0, 0)[1] for right in (-5.25, 5.25)]
        assert np.flatnonzero(road[row] > 0.5)[[0, -1]] + (0, 1) == pytest.approx(edges, abs=4)


def test_a_light_shows_its_colour():
    env = manege.make_env("carla", town="train-0", observations=EVERYTHING, signals=True, **PUBLISHED)
    env.reset(seed=0)
    world = env.simulator.world
    line = int(world.stop_lines.is_light.argmax())
    (cos, sin), lamps = (
        world.stop_lines.heading[line],
        [Material.GREEN_LIGHT, Material.YELLOW_LIGHT, Material.RED_LIGHT],
    )
    world.state.position[0], world.state.yaw[0] = (
        world.stop_lines.position[line] - (5 * cos, 5 * sin, 0),
        np.arctan2(sin, cos),
    )
    row, column = map(int, pixel_of(14, 0, 4, 0))
    for colour in range(3):
        world.lights.is_yellow[:], world.lights.is_red[:] = colour == 1, colour == 2
        assert [showing(env, [lamp])[0, row, column] for lamp in lamps] == np.eye(3)[colour].tolist()


def test_the_route_is_in_no_camera_and_the_looks_vary_by_episode():
    env = manege.make_env("carla", town="train-0", observations=EVERYTHING)
    before, task, rng = env.reset(seed=0)[0], env.simulator, np.random.default_rng(1)
    other = random_route(task.world.towns[0].network, rng, 300, 2)
    task.routes.start(0, other)
    task.observer.start(0, other, rng)
    after = task.observer.observe_for_video(0)
    assert (after["birdview"] != before["birdview"]).any() and (after["traj"] != before["traj"]).any()
    np.testing.assert_equal(after["cameras"], before["cameras"])
    task.world.rig.reset(0, rng)
    assert np.abs(task.observer.observe_for_video(0)["cameras"].astype(int) - before["cameras"]).mean() > 5


def test_cameras_change_neither_the_episode_of_a_seed_nor_with_the_batch():
    plain, filmed = (
        manege.make_vec_env("carla", 3, seed=5, town="train-1", observations=o) for o in (["birdview"], EVERYTHING)
    )
    alone = manege.make_vec_env("carla", 1, seed=7, town="train-1", observations=EVERYTHING)
    for venv in (plain, filmed, alone):
        venv.reset()
    for _ in range(30):
        seen = [venv.step(np.stack(venv.env_method("expert_action")))[0] for venv in (plain, filmed, alone)]
    np.testing.assert_equal(seen[0]["birdview"], seen[1]["birdview"])
    np.testing.assert_equal({key: rows[2:] for key, rows in seen[1].items()}, seen[2])
    assert list(seen[0]) == ["birdview"] and filmed.observation_space.contains({k: v[0] for k, v in seen[1].items()})


@pytest.mark.parametrize("name", ["train-0", "Town04"])
def test_no_building_stands_on_a_lane(name, request):
    (town,) = load_towns(name if name.islower() else str(request.getfixturevalue("data") / "towns" / f"{name}.xodr"))
    buildings, lanes = (
        build_scenery(town).buildings,
        np.concatenate([segment.points[::4] for segment in town.network.segments]),
    )
    assert len(buildings) > 100
    for x, y, _, cos, sin, length, width, *_ in buildings:
        dx, dy = lanes[:, 0] - x, lanes[:, 1] - y
        assert ((np.abs(dx * cos + dy * sin) > length + 1) | (np.abs(dy * cos - dx * sin) > width + 1)).all()


def test_commands_name_what_the_route_does():
    (town,), rng, seen = load_towns("train-0"), np.random.default_rng(0), set()
    for _ in range(30):
        route = random_route(town.network, rng, 600, 2)
        starts = np.flatnonzero(np.diff(route.commands)) + 1
        assert len(route.commands) == len(route.points) and route.commands[0] > Command.STRAIGHT
        for start, end in pairwise(starts):
            command, headings = Command(route.commands[start]), np.unwrap(route.points[start - 1 : end + 1, 2])
            turn, swerve = headings[-1] - headings[0], headings[len(headings) // 2] - (headings[0] + headings[-1]) / 2
            seen.add(command)
            if command <= Command.STRAIGHT:
                assert [turn < -0.5, turn > 0.5, abs(turn) < 0.7][command]
            elif command != Command.FOLLOW and end - start < 22:  # one change, not two in a row
                assert (swerve > 0) == (command == Command.CHANGE_RIGHT)
    assert seen == set(Command)


def straight_route():
    """130 m along x, with a junction from 70 m to 85 m."""
    commands = np.repeat([Command.FOLLOW, Command.STRAIGHT, Command.FOLLOW], [70, 15, 46])
    return Route(np.column_stack([np.arange(131.0), np.zeros((131, 2))]), 0.0, 1, 0, commands)


def test_the_plan_has_the_ends_the_changes_of_command_and_else_a_point_every_50_m():
    assert downsample_route(straight_route())[:, [0, 2]].tolist() == [[0, 3], [50, 3], [70, 2], [85, 3], [130, 3]]


def observed(sparse, state, x, y=0.0, yaw=0.0, rng=None):
    class Exact:
        normal = staticmethod(lambda *_: np.zeros(2))

    state.position[0, :2], state.yaw[0] = (x, y), yaw
    sparse.track(state, [rng or Exact])
    out = {"cmd": np.empty((1, 6)), "traj": np.empty((1, 10)), "traj_plot": np.ones((1, 1, 192, 192), np.uint8)}
    sparse.observe(np.array([0]), state, out)
    return out["cmd"][0].argmax(), out["traj"].reshape(5, 2) * 100, out["traj_plot"][0, 0]


def test_a_point_is_passed_once_it_is_behind_and_near_and_the_end_repeats():
    sparse, state, rng = SparseRoutes(1), WorldState.empty(1), np.random.default_rng(0)
    sparse.start(0, straight_route(), state, rng)
    assert observed(sparse, state, 0)[1][:, 0] == pytest.approx([0, 50, 70, 85, 130])
    assert observed(sparse, state, 49)[1][0, 0] == pytest.approx(-49)
    assert observed(sparse, state, 51, y=13)[1][0] == pytest.approx([-51, -13])
    command, points, plot = observed(sparse, state, 52, y=1)
    assert command == Command.FOLLOW and points[:, 0] == pytest.approx([-2, 18, 33, 78, 78])
    # At 5 px/m, with the car at column 96 and row 152, and discs of 10 px.
    assert np.flatnonzero(plot[62]).tolist() == list(range(81, 101))
    assert np.flatnonzero(plot[:, 96]).tolist() == [*range(54, 70), *range(142, 170)]
    command, points, _ = observed(sparse, state, 71, yaw=np.pi / 6)
    assert command == Command.STRAIGHT and points[1] == pytest.approx([14 * np.cos(np.pi / 6), -7])

    errors = np.array([observed(sparse, state, 75, rng=rng)[1][1] - (10, 0) for _ in range(1000)])
    assert errors.std(axis=0) == pytest.approx([0.56, 0.56], abs=0.04) and np.abs(errors.mean(axis=0)).max() < 0.06


def test_on_an_endless_route_the_next_point_stays_near():
    env = manege.make_env("carla", town="train-0", endless=True, route_length=100, observations=["traj"])
    env.reset(seed=0)
    points = np.array([env.step(env.expert_action())[0]["traj"].reshape(5, 2) for _ in range(2000)]) * 100
    assert np.linalg.norm(points[:, :2], axis=2).max() < 54 and (np.diff(points, axis=1) != 0).any(axis=2).all()


@pytest.mark.parametrize("given", [[], ["lidar"], [["cameras"]], {"cameras": 1}, None])
def test_unknown_observations_are_refused_with_the_known_ones(given):
    with pytest.raises(manege.InputError, match="birdview, cameras, cmd"):
        manege.make_env("carla", observations=given)
