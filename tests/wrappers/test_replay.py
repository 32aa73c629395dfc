"""Restoring an episode by playing it again."""

import gymnasium as gym
import numpy as np
import pytest
from toys import Cue

from manege.training.common.tree import tree_from_bytes, tree_to_bytes
from manege.wrappers import replay
from manege.wrappers.replay import EpisodeReplay, replayable


class Windy(gym.Wrapper):
    """A wind that grows from one episode to the next, which the wrapper saves."""

    wind = 0

    def reset(self, **keywords):
        self.wind += 1
        return self.env.reset(**keywords)

    def step(self, action):
        return self.env.step(action + 0.1 * self.wind)

    def state_dict(self):
        return {"wind": self.wind}

    def load_state_dict(self, state):
        self.wind = state["wind"]


def played(env, steps):
    observations = []
    for step in range(steps):
        observation, _, terminated, truncated, _ = env.step(np.float32([np.sin(step)]))
        observations.append(env.reset()[0] if terminated or truncated else observation)
    return observations


@pytest.mark.parametrize("steps", [0, 3, 10, 24])
def test_a_new_environment_goes_on_where_the_saved_one_was(steps):
    saved, new = (replayable(Windy(gym.make("Pendulum-v1", max_episode_steps=10))) for _ in range(2))
    saved.reset(seed=1)
    new.reset(seed=2)
    played(saved, steps)
    new.load_state_dict(tree_from_bytes(tree_to_bytes(saved.state_dict())))
    np.testing.assert_equal(new.state_dict(), saved.state_dict())
    np.testing.assert_array_equal(played(new, 25), played(saved, 25))


def test_an_episode_that_goes_another_way_is_noticed():
    saved, other = (replayable(gym.make("Pendulum-v1", g=g)) for g in (10, 9))
    saved.reset(seed=1)
    played(saved, 3)
    other.load_state_dict(saved.state_dict())
    assert other.state_dict() is None


def test_an_endless_episode_is_not_kept(monkeypatch):
    monkeypatch.setattr(replay, "MAX_STEPS", 5)
    env = replayable(gym.make("Pendulum-v1"))
    env.reset(seed=0)
    played(env, 9)
    assert env.state_dict() is None and len(env._actions) == 5


def test_an_environment_that_saves_itself_is_left_as_it_is():
    assert not isinstance(replayable(Cue()), EpisodeReplay)
