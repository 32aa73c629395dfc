"""A small task that ends on success, for imitation. Importing this registers it."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import manege
from manege.agents.demos.store import DemonstrationWriter

TIME_LIMIT = 30


class Corridor(gym.Env):
    """Step left, wait or step right, from cell 1 or 2. Cell 6 is the goal, and with `pit`, cell -1 ends it too.

    Every step costs 1. The expert walks right, but waits for `dawdle` steps before each move.
    """

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(3)

    def __init__(self, pit=False, dawdle=0):
        self.pit, self.dawdle = pit, dawdle

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = int(self.np_random.integers(1, 3)), 0
        return self._observation(), {}

    def step(self, action):
        self.cell, self.steps = max(self.cell + int(action) - 1, -self.pit), self.steps + 1
        return self._observation(), -1.0, self.cell in (-1, 6), False, {}

    def _observation(self):
        return np.float32([self.cell / 6])

    def expert_action(self):
        return 1 if self.steps % (self.dawdle + 1) else 2

    def action_masks(self):
        return np.ones(3, bool)


def store_of(endings, path="demos"):
    """Demonstrations of walks to the right, each given as its length and the flags of `add_episode`."""
    with DemonstrationWriter(path, Corridor.observation_space, Corridor.action_space, {}) as writer:
        for length, *flags in endings:
            steps = [writer.pack([max(cell, 0) / 6], 2) for cell in range(6 - length, 6)]
            writer.add_episode(steps, [1.0], None, *flags)
    return manege.Demonstrations(path)


gym.register("Corridor-v0", Corridor, max_episode_steps=TIME_LIMIT)
