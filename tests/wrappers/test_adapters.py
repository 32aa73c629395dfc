"""The contract of every embedded simulator, through both adapters."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.vec_env import SubprocVecEnv

import manege
from manege.envs.spec import MakesBatch
from manege.training.registry import GYM_IDS, find_task

SMALL = {"carla": {"town": "train-0", "time_limit": 3, "steer_noise": 0.2}}
SMALL["drone"] = {"image_size": 16, "movement_noise": 0.05}
SMALL["doudizhu"] = {}
pytestmark = pytest.mark.parametrize("name", [name for name in GYM_IDS if isinstance(find_task(name), MakesBatch)])


def rollout(venv, steps=70):
    if isinstance(venv.action_space, gym.spaces.Discrete):
        return [venv.step(np.stack(venv.env_method("expert_action")))[:3] for _ in range(steps)]
    rng, space = np.random.default_rng(0), venv.action_space
    return [
        venv.step(np.tile(rng.uniform(space.low / 4, space.high), (venv.num_envs, 1)).astype(space.dtype))[:3]
        for _ in range(steps)
    ]


def test_gymnasiums_checker_passes_on_the_registered_id(name):
    env = gym.make(GYM_IDS[name], render_mode="rgb_array", **SMALL[name])
    if name == "doudizhu":  # the checker draws actions at random, and most would be illegal
        step = env.unwrapped.step
        env.unwrapped.step = lambda _: step(env.unwrapped.expert_action())
    check_env(env.unwrapped)
    env.reset(seed=0)
    frame = env.render()
    assert frame.std() > 10 and frame.flags.writeable


@pytest.mark.slow
def test_a_seed_gives_the_same_episodes_in_a_batch_and_in_sb3s_subprocesses(name):
    batch = manege.make_vec_env(name, n_envs=2, seed=5, **SMALL[name])
    single = SubprocVecEnv([lambda: manege.make_env(name, **SMALL[name])] * 2, start_method="spawn")
    single.seed(5)
    np.testing.assert_equal(batch.reset(), dict(single.reset()))
    np.testing.assert_equal(rollout(batch), rollout(single))
    single.close()


def test_other_seeds_give_other_episodes(name):
    observations = manege.make_vec_env(name, n_envs=4, seed=0, **SMALL[name]).reset()
    assert len({b"".join(rows[env].tobytes() for rows in observations.values()) for env in range(4)}) > 1


def test_a_seed_may_be_a_numpy_integer(name):
    np.testing.assert_equal(*(manege.make_vec_env(name, seed=seed, **SMALL[name]).reset() for seed in (np.int64(3), 3)))


def test_a_restored_state_has_the_same_future(name):
    venvs = [manege.make_vec_env(name, n_envs=3, seed=seed, **SMALL[name]).unwrapped for seed in (1, 2)]
    for venv in venvs:
        venv.reset()
    rollout(venvs[0], 45)
    state = venvs[0].state_dict()
    future = rollout(venvs[0])
    venvs[1].load_state_dict(state)
    np.testing.assert_equal(rollout(venvs[1]), future)


def test_an_ended_episode_leaves_its_last_observation_in_the_info(name):
    venv, env = manege.make_vec_env(name, n_envs=1, seed=3, **SMALL[name]), manege.make_env(name, **SMALL[name])
    first = venv.reset()
    kept = {key: rows.copy() for key, rows in first.items()}
    env.reset(seed=3)
    done = False
    while not done:
        action = env.expert_action()
        last, _, terminated, truncated, _ = env.step(action)
        opening, _, (done,), (info,) = venv.step(action[None])
    np.testing.assert_equal(info["terminal_observation"], last)
    np.testing.assert_equal({key: rows[0] for key, rows in opening.items()}, env.reset()[0])
    assert info["TimeLimit.truncated"] == (truncated and not terminated)
    np.testing.assert_equal(first, kept)  # later steps did not write over it
