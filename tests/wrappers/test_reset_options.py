"""SB3's contract: options reach the next `reset` and no later one, and `reset_infos` holds what the last reset told."""

from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecMonitor
from toys import Duel, Nim

import manege
from manege.envs.common.batch import BatchSimulator
from manege.wrappers.batch_env import BatchEnv
from manege.wrappers.staged import StagedSimulator
from manege.wrappers.two_player.turns import with_opponent
from manege.wrappers.vec.batch_vec_env import BatchVecEnv
from manege.wrappers.vec.gym_vec_env import GymVecEnv
from manege.wrappers.vec.subproc.vec_env import SubprocVecEnv
from manege.wrappers.vec.vector_vec_env import VectorVecEnv


class Levels(BatchSimulator):
    """Episodes of one step, whose reset tells the level that it was given."""

    observation_space = spaces.Dict({"level": spaces.Box(0, 9, (1,))})
    action_space, steps_per_second = spaces.Discrete(2), 1
    observe = expert_action = render = state_dict = load_state_dict = lambda *_: None

    def __init__(self, n_envs):
        self.n_envs = n_envs

    def reset(self, index, seed=None, options=None):
        return {"level": (options or {}).get("level", 0)}

    def step(self, actions, outcome):
        outcome.terminated[:] = True

    def final_info(self, index):
        return {}


class VectorOfLevels:
    num_envs, metadata = 2, {"render_fps": 1}
    single_observation_space, single_action_space = spaces.Box(0, 9, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros((2, 1)), {"level": np.full(2, (options or {}).get("level", 0)), "_level": np.ones(2, bool)}

    def step(self, actions):
        observations, info = self.reset()
        endings = {"final_obs": observations, "final_info": [{}, {}]}
        return observations, np.zeros(2), np.ones(2, bool), np.zeros(2, bool), info | endings


class TellingItsLevel(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed)[0], {"level": (options or {}).get("level", 0)}


KINDS = {
    "batch": lambda: BatchVecEnv(Levels(2)),
    "staged": lambda: BatchVecEnv(StagedSimulator([lambda: Levels(2)] * 2)),
    "single": lambda: GymVecEnv([lambda: BatchEnv(Levels(1))] * 2),
    "workers": lambda: SubprocVecEnv(
        [lambda: BatchVecEnv(Levels(1)), lambda: VecMonitor(BatchVecEnv(Levels(1)))], "fork"
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_environment_gets_its_own_options_once(kind):
    with closing(KINDS[kind]()) as venv:
        for again in (venv.reset, lambda: venv.step(np.zeros(2, int))):
            venv.set_options([{"level": 3}, {"level": 5}])
            venv.reset()
            assert venv.reset_infos == [{"level": 3}, {"level": 5}]
            again()
            assert venv.reset_infos == [{"level": 0}, {"level": 0}]


def test_a_vector_takes_one_set_of_options_for_all():
    venv = VectorVecEnv(VectorOfLevels())
    venv.set_options({"level": 3})
    venv.reset()
    assert venv.reset_infos == [{"level": 3}] * 2
    venv.step(np.zeros(2, int))
    assert venv.reset_infos == [{"level": 0}] * 2
    venv.set_options([{"level": 3}, {"level": 5}])
    with pytest.raises(ValueError, match="one dict for all"):
        venv.reset()


@pytest.mark.parametrize("game", [Duel, Nim])
def test_a_game_for_two_passes_both_on(game):
    venv = with_opponent(GymVecEnv([lambda: TellingItsLevel(game())]))
    venv.set_options({"level": 3})
    venv.reset()
    assert venv.unwrapped.reset_infos == [{"level": 3}]


@pytest.mark.parametrize("name", ["doudizhu", "atari"])
def test_a_task_with_no_options_starts_as_usual(name):
    plain, given = (manege.make_vec_env(name, seed=1) for _ in range(2))
    given.set_options({"level": 3})
    np.testing.assert_equal(given.reset(), plain.reset())
