"""Tightropes with keys, and wrappers, that could make an expert's labels or demonstrations wrong."""

import gymnasium as gym
import numpy as np
from taught_toys import Tightrope

import manege


class KeyedRope(Tightrope):
    def __init__(self, mirrored=False, wage=1.0, label=None, handle=False):
        super().__init__()
        self.mirrored, self.wage = mirrored, wage
        self.simulator = object() if handle else None  # which could hide any state
        if label is not None:
            self.expert_action = lambda: np.float32(label)

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, self.wage, *rest

    def _observation(self):
        observation = super()._observation()
        return -observation[::-1] if self.mirrored else observation


class Sled(gym.Env):
    """Push a sled to 0. `grip` changes the physics, and no reward or ending shows it."""

    def __init__(self, grip=1.0):
        self.observation_space, self.action_space = gym.spaces.Box(-99, 99, (1,)), gym.spaces.Box(-1, 1, (1,))
        self.grip = grip

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.np_random.uniform(-1, 1, 1).astype(np.float32)
        return self.position, {}

    def step(self, action):
        self.position = self.position + np.float32(self.grip) * action
        return self.position, 0.0, False, False, {}


class Slippery(Tightrope):
    """Whatever the actions, this share of the episodes end in a fall at the fifth step."""

    def __init__(self, chance=0.4):
        super().__init__()
        self.chance = chance

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        self.steps, self.will_fall = 0, self.np_random.random() < self.chance
        return result

    def step(self, action):
        self.steps += 1
        return self._observation(), self.wind, self.will_fall and self.steps == 5, self.steps == 10, {}


class FallsFail(manege.TaskSpec):
    def failure(self, episode):
        return "fell" if episode.get("terminated") else None


SLIPPERY = FallsFail(entry_point=Slippery)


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
gym.register("Sled-v0", Sled, max_episode_steps=20)
gym.register("Slippery-v0", Slippery)
