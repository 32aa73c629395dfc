"""A user's own reward and observations: the state that they read, and the faults that are refused."""

from contextlib import closing
from pathlib import Path

import driving_parts
import gymnasium as gym
import maps
import numpy as np
import pytest
from commands import ROOT
from gymnasium.utils.env_checker import check_env

import manege
from manege.envs.driving.custom.state import _Field

SMALL = {"town": "train-0", "observations": ["state"], "time_limit": 3}
TRAFFIC = SMALL | {"vehicles": 40, "walkers": 40, "signals": True}
SPY = "driving_parts:Spy"


@pytest.fixture(autouse=True)
def _examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def spy_of(simulator):
    return simulator.parts.reward._function


def play(venv, n_steps, swerves=False):
    """With `swerves`, the first car leaves the road."""
    steps = []
    for _ in range(n_steps):
        actions = venv.get_attr("expert_action")[0]()
        actions[0] = (1, 1) if swerves else actions[0]
        steps.append(venv.step(actions))
    return steps


def started(n_envs, seed=0, **keys):
    venv = manege.make_vec_env("carla", n_envs, seed=seed, **keys)
    venv.reset()
    return venv


@pytest.mark.parametrize(
    ("base", "terms"),
    [("valeo", {"speed", "position", "heading", "action", "failure"}), ("carl", {"progress", "penalties", "failure"})],
)
def test_the_state_shows_each_step_of_the_builtin_task_and_changes_none(base, terms):
    keys = TRAFFIC | {"time_limit": 6}
    venv = started(3, reward=SPY, base_reward=base, **keys)
    steps, plain, spy = (
        play(venv, 70, True),
        play(started(3, reward=base, **keys), 70, True),
        spy_of(venv.unwrapped.simulator),
    )
    np.testing.assert_equal([step[:3] for step in steps], [step[:3] for step in plain])
    control = np.zeros((3, 3))
    for seen, (observations, rewards, dones, infos) in zip(spy.seen, steps, strict=True):
        assert set(seen["terms"]) == terms
        np.testing.assert_allclose(sum(seen["terms"].values()), rewards, atol=1e-5)
        np.testing.assert_equal(seen["terminated"] | seen["truncated"], dones)
        np.testing.assert_equal(seen["previous_control"], control)
        control = seen["control"] * ~dones[:, None]
        shown = np.column_stack([seen["control"], seen["velocity_mps"]])
        np.testing.assert_allclose(np.delete(observations["state"], 3, 1)[~dones], shown[~dones], atol=1e-6)
        endings = [info.get("measures", {}).get("ending") for info in infos]
        assert seen["crashed"].tolist() == [ending in ("collision", "off_route") for ending in endings]
        assert seen["timed_out"].tolist() == [ending == "timed_out" for ending in endings]
        for info in filter(None, infos):
            assert info["measures"]["builtin_return"] == pytest.approx(info["episode"]["r"], abs=1e-3)
    assert all(any(seen[name].any() for seen in spy.seen) for name in ("crashed", "timed_out"))
    assert sum(seen["progress_m"][1] for seen in spy.seen[:50]) == pytest.approx(spy.seen[49]["route_covered_m"][1])

    ended = [np.flatnonzero(dones).tolist() for _, _, dones, _ in steps if dones.any()]
    assert [start["indices"] for start in spy.starts] == [[0, 1, 2], *ended]
    for start in spy.starts:  # nothing of the episode before is left
        names = "steps", "reward", "terminated", "truncated", "collided", "progress_m", "previous_control", "crashed"
        assert not any(values[start["indices"]].any() for values in (*map(start.get, names), *start["terms"].values()))


def test_actors_and_the_route_are_in_the_cars_frame():
    venv = started(4, reward=SPY, **TRAFFIC | {"vehicles": 120, "walkers": 120})
    play(venv, 20)
    task = venv.unwrapped.simulator
    seen, actors = spy_of(task).seen[-1], task.world.actors
    assert seen["actors"].is_vehicle.any() and seen["actors"].is_walker.any()
    for i in range(4):
        car, turn = complex(*seen["position_m"][i, :2]), np.exp(-1j * seen["yaw_rad"][i])
        places = (actors.position[i, :, :2] @ [1, 1j] - car) * turn
        is_other = (actors.is_vehicle[i] | actors.is_walker[i]) & (np.arange(len(places)) > 0)
        slots = [slot for slot in np.argsort(np.abs(places)) if is_other[slot] and abs(places[slot]) < 50][:3]
        found = type(seen["actors"])(*(array[i, : len(slots)] for array in seen["actors"]))
        headings = actors.heading[i, slots] @ [1, 1j] * turn
        assert seen["actors"].is_present[i].sum() == len(slots)
        np.testing.assert_allclose(found.position_m @ [1, 1j], places[slots], atol=1e-6)
        np.testing.assert_allclose(found.distance_m, np.abs(places[slots]), atol=1e-6)
        np.testing.assert_allclose(np.exp(1j * found.heading_rad), headings, atol=1e-5)
        np.testing.assert_allclose(found.velocity_mps @ [1, 1j], headings * actors.speed[i, slots], atol=1e-5)
        np.testing.assert_equal(
            (found.size_m, found.is_walker), (2 * actors.extent[i, slots], actors.is_walker[i, slots])
        )

        points = task.routes.points[i, : task.routes.progress.last_point[i] + 1, :2] @ [1, 1j]
        wanted = np.interp(seen["route_covered_m"][i] + np.array([0, 10.5, 1e6]), np.arange(len(points)), points)
        np.testing.assert_allclose(seen["route"][i, :, :2] @ [1, 1j], (wanted - car) * turn, atol=1e-6)
        assert seen["route"][i, 0, 2] == pytest.approx(-seen["heading_error_rad"][i], abs=1e-6)


def test_nothing_that_the_state_gives_can_reach_the_world():
    venv, plain = started(2, reward=SPY, **TRAFFIC), started(2, **TRAFFIC)
    for _ in range(5):
        np.testing.assert_equal(play(venv, 1)[0][:3], play(plain, 1)[0][:3])
        seen = spy_of(venv.unwrapped.simulator).seen[-1]
        for array in (*seen.pop("terms").values(), *seen.pop("actors"), *seen.values()):
            assert not array.flags.writeable
            array.flags.writeable = True
            array[...] = 1


def test_the_manual_lists_every_field():
    fields = [name for name, value in vars(manege.DrivingState).items() if isinstance(value, _Field)]
    page = (ROOT / "docs" / "driving-extensions.md").read_text()
    assert fields == driving_parts.FIELDS and [name for name in fields if f"`{name}`" not in page] == []


def test_a_seed_gives_the_same_episodes_and_noise_in_a_batch_of_any_size():
    keys = SMALL | {"observations": ["my_observation:Offsets", "driving_parts:Picture"], "time_limit": 1}
    many, one = (play(started(n, seed, reward="my_reward:Comfortable", **keys), 25) for n, seed in ((3, 5), (1, 7)))
    for (observations, rewards, *_), (alone, reward, *_) in zip(many, one):
        np.testing.assert_equal([{key: rows[2:] for key, rows in observations.items()}, rewards[2:]], [alone, reward])
    pictures = np.array([step[0]["Picture"] for step in many]).reshape(75, -1)
    assert len(np.unique(pictures, axis=0)) == 75 and np.bincount(pictures.ravel() // 51).min() > 0.18 * pictures.size


def test_it_is_a_gymnasium_env_that_renders():
    keys = SMALL | {"observations": ["STATE", "my_observation:Ahead", "my_observation:Offsets"]}
    env = gym.make("manege/Carla-v0", reward="driving_parts:per_step", render_mode="rgb_array", **keys)
    check_env(env.unwrapped, skip_render_check=True)
    assert set(env.reset(seed=0)[0]) == {"state", "Ahead", "Offsets"} and env.step(np.zeros(2, np.float32))[1] == 1
    assert env.render().shape[2] == 3


def test_a_server_gives_the_same_state():
    pytest.importorskip("carla")
    from carla_server import LoopbackServer

    Path("street.xodr").write_text(maps.STRAIGHT)
    Path("street.xml").write_text(maps.route_file([(5, 1.75, 0), (100, 1.75, 0)]))
    keys = {"routes": "street.xml", "rules": "training", "reward": SPY, "observations": ["driving_parts:Speed"]}
    last = []
    with LoopbackServer("street.xodr") as server:
        for world in ({"server": server.address, "town": "street"}, {"town": "street.xodr", "vary_dynamics": False}):
            with closing(manege.make_env("carla", **keys, **world)) as env:
                env.reset(seed=0)
                for _ in range(40):
                    observation, reward, *_ = env.step(env.expert_action())
                last.append(seen := spy_of(env.simulator).seen[-1])
                assert (observation["Speed"][0], reward) == pytest.approx((seen["speed_mps"][0], seen["reward"][0]))
    assert last[0]["speed_mps"] > 3
    for name in (*driving_parts.FIELDS, "route"):
        assert last[0][name].dtype == last[1][name].dtype
        np.testing.assert_allclose(
            last[0][name].astype(float), last[1][name].astype(float), rtol=0.2, atol=0.3, err_msg=name
        )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("driving_parts:column", r"the shape \(7, 1\). Return a NumPy array of the shape \(7,\)"),
        ("driving_parts:number", "returned a float"),
        ("driving_parts:text", "does not fit float32"),
        ("driving_parts:nan", "NaN or infinity"),
        ("driving_parts:infinite", "clip distances"),
        ("driving_parts:writes", r"line \d+ of driving_parts.py: .*read-only.*copy"),
        ("driving_parts:assigns", "state.reward cannot be set"),
        ("driving_parts:misspells", "The state has .*speed_mps"),
        ("driving_parts:unknown_ending", "some of completed"),
        ("driving_parts:two_arguments", r"function\(state\)"),
        ("driving_parts:KeepsTheState", "keep the arrays"),
        ("driving_parts:shared", "Name its class"),
        ("driving_parts:WEIGHT", "cannot be called"),
        ("driving_parts:spy", "Did you mean Spy"),
        ("nowhere:reward", "PYTHONPATH"),
        ("broken:reward", "SyntaxError"),
        ("driving_parts.py:nan", "no module:name"),
        ("driving_parts.nan", "your own as module:name"),
    ],
)
def test_a_faulty_reward_is_refused_with_its_cause(name, words, monkeypatch):
    Path("broken.py").write_text("def reward(:")
    monkeypatch.syspath_prepend(".")
    with pytest.raises(manege.InputError, match=words):
        manege.make_env("carla", reward=name, **SMALL)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["driving_parts:Spaceless"], "has no space"),
        (["driving_parts:per_step"], "has no space"),
        (["driving_parts:Transposed"], r"the shape \(1, 7\)"),
        (["driving_parts:FloatPicture"], "float64, which does not fit uint8"),
        (["driving_parts:Unbounded"], "60, which is outside its space"),
        (["driving_parts:Counting"], r"step\(self, state\)"),
        (["driving_parts:HalfSaved"], "both, or neither"),
        (["driving_parts:Speed", "other:Speed"], "the same key as driving_parts:Speed"),
        (["driving_parts:state"], "the same key as a built-in"),
    ],
)
def test_a_faulty_observation_is_refused_with_its_cause(names, words):
    with pytest.raises(manege.InputError, match=words):
        manege.make_vec_env("carla", 2, **SMALL | {"observations": names})
