"""The state of Gymnasium environments that are stepped in turn."""

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit
from toys import Cue

from manege.wrappers.vec.gym_vec_env import GymVecEnv


class OutOfReach(Cue):
    """As a `BatchEnv` is on a server."""

    def state_dict(self):
        return None


def test_an_environment_whose_state_is_out_of_reach_leaves_none():
    for env, has_state in ((Cue, True), (OutOfReach, False)):
        venv = GymVecEnv([lambda env=env: TimeLimit(env(), 5)])
        venv.reset()
        assert (venv.state_dict() is not None) == has_state


class Endless(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 0.0, False, False, {}

    def state_dict(self):
        return {}

    def load_state_dict(self, state):
        pass


def test_a_restored_time_limit_counts_on_from_the_saved_step():
    saved, restored = (GymVecEnv([lambda: TimeLimit(Endless(), 3)]) for _ in range(2))
    saved.reset()
    saved.step(np.zeros(1, int))
    restored.reset()
    restored.load_state_dict(saved.state_dict())
    assert [restored.step(np.zeros(1, int))[2][0] for _ in range(2)] == [False, True]
