"""Wrappers and buffers such as a user might write."""

from collections import deque

import gymnasium as gym
import numpy as np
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
