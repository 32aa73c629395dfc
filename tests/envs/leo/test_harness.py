"""The safety harness, and the mirror images that the recipes learn from."""

import numpy as np
import pytest
from commands import ROBOTS

import manege
from manege.training.config.resolve import resolve

pytest.importorskip("mujoco")


def play(env, actions, seed=0):
    env.reset(seed=seed)
    steps = []
    for action in actions:
        steps.append(env.step(action))
        if any(steps[-1][2:4]):
            break
    return steps


def jerks(env, seed, hold=6):
    """Full voltages, each held for some steps."""
    return np.random.default_rng(seed).choice([-1.0, 1.0], (60, *env.action_space.shape)).repeat(hold, axis=0)


@pytest.mark.parametrize("name", ROBOTS[:3])
def test_until_a_strap_is_taut_nothing_differs_and_then_each_costs_its_price(name):
    free, cheap, dear = (
        manege.make_env(name, time_limit=2, **keys)
        for keys in ({}, {"harness": 0.6, "harness_cost": 0}, {"harness": 0.6, "harness_cost": 7})
    )
    free, cheap, dear = (play(env, jerks(env, 0)) for env in (free, cheap, dear))
    straps = np.array([(one[1] - other[1]) / 7 for one, other in zip(cheap, dear)])
    np.testing.assert_allclose(straps, straps.round(), atol=1e-9)
    first = np.flatnonzero(straps.round())[0]
    assert first > 1 and 1 <= straps.round().max() <= 4
    for one, other in zip(free[: first - 1], dear):  # a strap may have acted early in the step before
        np.testing.assert_allclose(one[0], other[0], atol=1e-6)
        assert one[1] == pytest.approx(other[1])
    assert dear[-1][4]["measures"]["held"] == pytest.approx((straps > 0.5).mean())
    assert free[-1][4]["measures"]["fell"] and "held" not in free[-1][4]["measures"]


def test_the_straps_hold_leo_at_their_share_of_each_limit_whatever_it_does():
    env = manege.make_env("leo", harness=0.6, time_limit=3)
    farthest = np.zeros(3)
    for seed in range(8):
        env.reset(seed=seed)
        start_m = env.data.qpos[1]
        for action in jerks(env, seed)[:100]:
            observation, _, terminated, *_ = env.step(action)
            assert not terminated
            farthest = np.maximum(farthest, [start_m - env.data.qpos[1], abs(observation[0]), *abs(observation[5:6])])
    shares = farthest / [0.15, 1, 0.36 * np.pi]
    assert shares[:2] == pytest.approx(0.4, rel=0.12) and 0.4 < shares[2] < 0.6  # a motor stretches its ankle's strap


def test_a_fall_in_the_harness_is_a_fall():
    env = manege.make_env("leo", harness=0.6)
    env.reset(seed=0)
    env.model.jnt_limited[:] = False  # the straps have broken
    steps = [env.step(np.zeros(6)) for _ in range(40)]
    assert any(terminated and reward < -75 for _, reward, terminated, *_ in steps)


def test_a_held_step_stays_dear_when_a_stage_with_no_harness_reassesses_it():
    steps = play(manege.make_env("leo", harness=0.6, time_limit=2), np.zeros((99, 6)))
    rewards = manege.make_env("leo").rewards_of(np.array([step[4]["reward_inputs"] for step in steps]))
    assert rewards == pytest.approx([step[1] for step in steps]) and rewards[-1] < -8


def test_a_restored_episode_hangs_at_its_own_height():
    envs = [manege.make_env("leo", harness=0.6, time_limit=3) for _ in range(2)]
    play(envs[0], np.zeros((30, 6)), seed=1)
    envs[1].reset(seed=2)
    envs[1].load_state_dict(envs[0].state_dict())
    np.testing.assert_equal(*([env.step(action) for action in jerks(env, 0)[:70]] for env in envs))


@pytest.mark.parametrize("name", ["leo", "walker2d"])
def test_the_recipes_mirror_turns_a_step_into_one_that_the_robot_would_take(name):
    keys = resolve("ddpg_curriculum", name).settings.algo
    observations, actions = keys["mirror_observations"], keys["mirror_actions"]
    env, twin = (manege.make_env(name) for _ in range(2))
    play(env, jerks(env, 1, hold=1)[:5])
    twin.reset(seed=0)
    twin.load_state_dict(env.state_dict())
    for values in (twin.data.qpos, twin.data.qvel):  # three joints of one leg, then three of the other
        values[3:] = np.roll(values[3:], 3)
    for action in jerks(env, 2, hold=1)[:4]:
        step, mirrored = env.step(action), twin.step(action[actions])
        np.testing.assert_allclose(mirrored[0], step[0][observations], atol=1e-3)
        assert mirrored[1] == pytest.approx(step[1], abs=1e-3) and np.abs(mirrored[0] - step[0]).max() > 0.1
