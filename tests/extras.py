"""Wrappers and buffers such as a user might write."""

from collections import deque

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer


class Bonus(gym.Wrapper):
    """A goal task whose relabelled reward reads the step's info."""

    def step(self, action):
        *rest, info = self.env.step(action)
        return *rest, info | {"bonus": np.array([action[0], 1.0]), "kind": ("name", 3)}

    def compute_reward(self, achieved, desired, infos):
        return np.array([info["bonus"][0] * info["kind"][1] for info in infos])


class GlobalNoise(gym.ObservationWrapper):
    """Draws from a generator that no seed of the environment fixes."""

    def observation(self, observation):
        return observation * np.float32(np.random.default_rng().random())


class Mirrored(gym.ObservationWrapper):
    def observation(self, observation):
        return observation[::-1].copy()


class Shaped(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward + float(observation[0]), *rest


class Priorities:
    def __init__(self, size):
        self.values, self.highest = np.zeros(size), 1.0


class PrioritisedBuffer(ReplayBuffer):
    """What it samples depends on a helper object, a number, a deque and a generator of its own."""

    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.priorities, self.power = Priorities(self.buffer_size), 1.0
        self.recent, self.rng = deque(maxlen=3), np.random.default_rng(0)

    def add(self, *args):
        self.priorities.highest *= 1.05
        self.priorities.values[self.pos] = self.priorities.highest
        super().add(*args)

    def sample(self, batch_size, env=None):
        self.power *= 0.9
        weights = self.priorities.values[: self.size()] ** self.power
        rows = self.rng.choice(self.size(), batch_size, p=weights / weights.sum())
        self.recent.append(int(rows[0]))
        rows[-1] = self.recent[0]
        return self._get_samples(rows, env)


class Spaces(gym.Env):
    """Random observations of the space named in `shown`, for actions of the space named in `taken`."""

    SPACES = {  # noqa: RUF012
        "box": spaces.Box(-1, 1, (3,)),
        "shifted": spaces.Discrete(4, start=-2),
        "grid": spaces.MultiDiscrete([[2, 3], [3, 2]], start=[[1, -1], [0, 5]], dtype=np.int32),
        "switches": spaces.MultiBinary((2, 2)),
        "integers": spaces.Box(-3, 3, (2,), np.int32),
        "masked": spaces.Dict(seen=spaces.Discrete(3, start=1), action_mask=spaces.MultiBinary(4)),
    }

    def __init__(self, shown="box", taken="shifted"):
        self.observation_space, self.action_space = self.SPACES[shown], self.SPACES[taken]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        observation = self.observation_space.sample()
        if isinstance(observation, dict):
            observation["action_mask"][self.np_random.integers(4)] = 1
        return observation, 0.0, False, False, {}


gym.register("Spaces-v0", Spaces, max_episode_steps=8)
