"""A task on which cloning compounds its errors, and wrappers that show it in other ways."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Tightrope(gym.Env):
    """Lean against the wind, for 40 steps that pay 1 each. Any tilt grows, and a tilt of 1 is a fall.

    The observation is the tilt and the wind. The expert never tilts, so its episodes do not show how to recover.
    """

    def __init__(self, has_expert=True):
        self.observation_space, self.action_space = spaces.Box(-9, 9, (2,)), spaces.Box(-2, 2, (1,))
        if has_expert:
            self.expert_action = lambda: np.float32([-self.wind - 2 * self.tilt])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.tilt = 0.0
        return self._observation(), {}

    def step(self, action):
        self.tilt = 2 * self.tilt + float(action[0]) + self.wind
        return self._observation(), 1.0, abs(self.tilt) > 1, False, {}

    def _observation(self):
        self.wind = float(np.float32(self.np_random.uniform(-0.5, 0.5)))
        return np.float32([self.tilt, self.wind])


class Mirrored(gym.ObservationWrapper):
    """The same space with another meaning, so a policy that is given the wrong view cannot cope."""

    def observation(self, observation):
        return -observation[::-1]


class Skipping(gym.Wrapper):
    def step(self, action):
        result = self.env.step(action)
        return result if result[2] or result[3] else self.env.step(action)


gym.register("Tightrope-v0", Tightrope, max_episode_steps=40)
