"""The drone's embedded world."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

import manege
from manege.envs.drone.objects import NAMES, OBJECTS, UNSEEN
from manege.envs.drone.rooms import MAX_BOXES, make_room
from manege.envs.drone.settings import N_ROOMS
from manege.envs.drone.throws import sample_throw

HOVER = np.zeros(5)
FLOOR = [(-99, -99, -2.5), (99, 99, -1.5)]
FAR = (50, 50, 50)


def staged(position, velocity, boxes=(FLOOR,), name="apple", **keys):
    """An episode in which the object and the solid boxes are these."""
    env = manege.make_env("drone", objects=name, image_size=16, **keys)
    env.reset(seed=0)
    flight, bodies = env.simulator.flight, env.simulator.world.bodies
    flight.motion[0, 0], bodies.velocity[0] = position, velocity
    bodies.boxes[0, : len(boxes)], bodies.n_solid[0] = boxes, len(boxes)
    return env


def path(env, n_steps):
    return np.array([env.step(HOVER) and env.labels() for _ in range(n_steps)])


def ending(env, action=HOVER):
    while not any((step := env.step(action))[2:4]):
        pass
    return step


def throws(n, **keys):
    env = manege.make_env("drone", image_size=16, **keys)
    return [env.reset(seed=seed) and env.simulator.final_info(0)["measures"] for seed in range(n)]


@given(st.sampled_from(OBJECTS), st.tuples(*[st.floats(-12, 12)] * 3))
def test_free_flight_is_the_closed_form_and_the_labels_foretell_it(thing, velocity):
    labels = path(staged(FAR, velocity, name=thing.name), 20)
    t, k, g = 0.02 * np.arange(1, 21)[:, None], thing.drag_per_s, np.array([0, 0, -9.81])
    np.testing.assert_allclose(labels[:, 0], FAR + g * t / k + (velocity - g / k) * (1 - np.exp(-k * t)) / k, atol=1e-5)
    solved = solve_ivp(lambda _, y: [*y[3:], *(g - k * y[3:])], (0, 0.4), [*FAR, *velocity], rtol=1e-9)
    np.testing.assert_allclose(labels[-1, 0], solved.y[:3, -1], atol=1e-4)
    np.testing.assert_allclose(np.diff(labels[:, :2], axis=0), labels[:-1, 1:], atol=2e-5)


def test_a_ball_rebounds_to_the_square_of_its_restitution_and_a_book_comes_to_rest():
    heights = path(staged((3, 0, -0.88), (0, 0, 0), name="basketball"), 45)[:, 0, 2] + 1.38
    assert heights[heights.argmin() :].max() == pytest.approx(0.5 * 0.8**2, rel=0.1)
    env = staged((3, 0, -1.3), (1, 0, 0), name="book")
    _, _, terminated, _, info = ending(env)
    assert terminated and not info["is_success"] and env.labels()[0, 2] == pytest.approx(-1.5 + 0.075)
    assert not env.labels()[1:].any()


@given(st.integers(0, 10**6), st.tuples(*[st.sampled_from([-1.0, 0.0, 1.0])] * 3))
def test_nothing_leaves_the_room(seed, thrust):
    env = manege.make_env("drone", image_size=16)
    env.reset(seed=seed)
    ending(env, np.array([*thrust, 0, 0]))
    floor, ceiling, back, front, left, right = env.simulator.world.furniture(0)[:6]
    low, high = (back[1, 0], left[1, 1], floor[1, 2]), (front[0, 0], right[0, 1], ceiling[0, 2])
    assert (low < env.simulator.log.paths[0]).all() and (env.simulator.log.paths[0] < high).all()


@pytest.mark.parametrize(
    ("position", "velocity", "is_caught"),
    [
        ((0.14, -0.14, 0.6), (0, 0, 0), True),
        ((0, 0, 1), (0, 0, -12), True),
        ((0.18, 0, 0.6), (0, 0, 0), False),  # off the rim
        ((0.5, 0, 0.35), (-5, 0, 0), False),  # against its wall
        ((0, 0, -0.5), (0, 0, 6), False),  # against the body
    ],
)
def test_only_the_baskets_opening_catches(position, velocity, is_caught):
    env = staged(position, velocity)
    _, reward, terminated, _, info = ending(env)
    assert info["is_success"] == is_caught and (terminated or not is_caught)
    assert reward == pytest.approx(is_caught - 0.01 * np.linalg.norm(env.labels()[0] - (0, 0, 0.44)), abs=1e-6)


def test_the_drone_moves_as_the_sheet_says_and_knows_when_a_wall_has_stopped_it():
    env = staged(FAR, (0, 0, 0), [FLOOR, [(0.5, -9, -9), (2, 9, 9)]], mobility=0.6)
    states = [env.step(np.array([3, -0.5, 0, 0.5, -1]))[0] for _ in range(20)]
    assert states[1]["state"] == pytest.approx([0.018, -0.009, 0, 0.6, -0.3, 0, 1, -0.5, 0, 0.6])
    assert states[1]["poses"][-5:] == pytest.approx([0.018, 0.191, 0, np.pi / 2, -np.pi / 2])
    assert states[-1]["state"][[0, 3]] == pytest.approx([0.3, 6])
    np.testing.assert_equal(states[-1]["frames"][:6], states[-2]["frames"][3:])
    assert ending(env)[3] and env.simulator.log.frame[0] == 50


def test_movement_noise_is_a_third_of_its_setting_and_spares_a_drone_at_rest():
    venv = manege.make_vec_env("drone", 300, seed=0, image_size=16, movement_noise=0.06, room="train-0")
    assert not venv.reset()["state"][:, :3].any()
    assert venv.step(np.tile([1e-3, 0, 0, 0, 0], (300, 1)))[0]["state"][:, :3].std() == pytest.approx(0.02, rel=0.1)


def test_throws_have_the_published_speeds_and_about_its_share_of_easy_ones():
    rng = np.random.default_rng(0)
    speeds = [np.linalg.norm(sample_throw(range(20), rng).velocity_mps) for _ in range(4000)]
    assert 1.1 < min(speeds) < 1.3 and 11 < max(speeds) < 12.3 and np.median(speeds) == pytest.approx(3.6, abs=0.2)
    counts = Counter(throw["difficulty"] for throw in throws(300))
    assert 0.45 < counts["easy"] / 300 < 0.62 and counts["hard"] > 3


def test_objects_difficulties_and_rooms_can_be_chosen():
    assert {throw["object"] for throw in throws(40, objects="Unseen")} == set(UNSEEN)
    assert {throw["object"] for throw in throws(120, objects="seen")} == set(NAMES) - set(UNSEEN)
    chosen = throws(5, difficulty="hard", room="TEST-3", objects=["Glass bottle"])
    assert {(t["difficulty"], t["room"], t["object"]) for t in chosen} == {("hard", "test-3", "glass_bottle")}


def test_no_two_rooms_are_alike():
    rooms = [make_room(group, number) for group, count in N_ROOMS["embedded"].items() for number in range(count)]
    assert len({tuple(room.size_m) for room in rooms}) == 550 and max(len(room.boxes) for room in rooms) < MAX_BOXES


def test_the_first_aim_does_not_depend_on_the_throw():
    poses = manege.make_vec_env("drone", 20, seed=0, image_size=16).reset()["poses"]
    assert (poses == poses[0]).all()


def catch_rate(player, **keys):
    changes = {f"env.{key}": value for key, value in ({"image_size": 16} | keys).items()}
    return manege.run_evaluation(player, "drone", changes=changes)["summary"]["success"]["mean"]


def test_the_task_is_neither_hopeless_nor_trivial():
    assert catch_rate("random") < 0.1 and 0.4 < catch_rate("expert", expert_horizon=3) < 0.9


@pytest.mark.parametrize(
    ("keys", "least"),
    [({}, 0.97), ({"difficulty": "hard"}, 0.9), ({"mobility": 0.4}, 0.85), ({"movement_noise": 0.1}, 0.9)],
)
def test_the_expert_catches_nearly_everything(keys, least):
    assert catch_rate("expert", **keys) >= least


def test_the_labels_foretell_the_bounces_and_where_the_drone_has_no_room():
    ceiling, table = [(-99, -99, 1), (99, 99, 2)], [(3, -9, -1.5), (9, 9, -0.7)]
    env = staged((3, 0, 0.5), (4, 0, 5), [FLOOR, ceiling, table], label_steps=40)
    foretold, flown = env.labels()[3:], path(env, 40)[:, 0]
    is_open = np.isfinite(foretold).all(axis=1)
    np.testing.assert_equal(foretold[is_open], flown[is_open])
    assert flown[:, 2].max() < 1 and is_open[:20].all() and not is_open[-1]
    # The apple's radius, the basket's height above the drone's centre, and the body's radius below it.
    assert (is_open == (flown[:, 2] - 0.045 - 0.4 - 0.2 > -0.71)).all()


def test_a_drone_can_catch_beside_a_wall_and_knows_what_furniture_is_in_its_way():
    wall, lamp = [(2, -9, -9), (3, 9, 9)], [(0.9, -0.1, -1.5), (1.1, 0.1, 1)]
    for aside, is_behind in ((0, True), (1.5, False)):
        env = staged((1.9, aside, 0.5), (0, 0, 0), [FLOOR] * 5 + [wall, lamp])
        future = env.simulator.world.foresee(1)
        assert future.stations[0, 0, :2] == pytest.approx([1.8, aside])
        assert future.is_open.item() and future.is_behind.item() == is_behind


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"room": "test-25"}, "test-0 to test-24"),
        ({"room": "kitchen"}, "train, validation or test"),
        ({"objects": "piano"}, "watering_can"),
        ({"world": "thor", "difficulty": "easy"}, "leave difficulty at any"),
        ({"mobility": 80}, "less than or equal to 1"),
    ],
)
def test_bad_keys_are_refused(keys, words):
    with pytest.raises(manege.InputError, match=words):
        manege.make_env("drone", **keys)


def test_a_difficulty_that_no_throw_has_is_refused(monkeypatch):
    monkeypatch.setattr("manege.envs.drone.embedded.count_hits", lambda *_: 0)
    with pytest.raises(manege.InputError, match=r"Change env\.difficulty"):
        manege.make_env("drone", difficulty="hard", room="test-0")
