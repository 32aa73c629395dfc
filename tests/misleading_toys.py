"""A tightrope with keys, and wrappers, that could make an expert's labels wrong."""

import gymnasium as gym
import numpy as np
from taught_toys import Tightrope


class KeyedRope(Tightrope):
    def __init__(self, mirrored=False, wage=1.0, label=None):
        super().__init__()
        self.mirrored, self.wage = mirrored, wage
        if label is not None:
            self.expert_action = lambda: np.float32(label)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.wage, *rest

    def _observation(self):
        observation = super()._observation()
        return -observation[::-1] if self.mirrored else observation


class Negated(gym.Wrapper):
    def step(self, action):
        return self.env.step(-action)


class Shaky(gym.Wrapper):
    """Sticky, noisy actions from an RNG that no reset restores, so any extra step changes the run."""

    def __init__(self, env):
        super().__init__(env)
        self.rng, self.last = np.random.default_rng(0), np.zeros(1)

    def step(self, action):
        self.last = self.last if self.rng.random() < 0.25 else action
        return self.env.step(self.last + np.random.normal(0, 0.3))


gym.register("KeyedRope-v0", KeyedRope, max_episode_steps=40)
