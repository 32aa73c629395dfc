"""Tasks that cannot be learned without a curriculum, or without self-play. Importing this registers them."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space


class CombinationLock(gym.Env):
    """Enter the digits of a code from `start` on, for a reward of 1. A wrong one ends the episode, and pays 0.2.

    From the first digit, chance opens it once in 6,561 tries.
    """

    CODE = (2, 0, 1, 1, 2, 0, 2, 1)
    observation_space, action_space = spaces.Discrete(len(CODE) + 1), spaces.Discrete(3)

    def __init__(self, start=0):
        self.start = start

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.start
        return self.position, {}

    def step(self, action):
        is_right = bool(action == self.CODE[self.position])
        self.position += is_right
        is_open = self.position == len(self.CODE)
        return (
            self.position,
            float(is_open) if is_right else 0.2,
            is_open or not is_right,
            False,
            {"is_success": is_open},
        )


class Ambush(gym.Env):
    """One move for each of two seats. ATTACK beats the six idle moves; COUNTER beats ATTACK, and draws with the rest.

    So ATTACK is best against a beginner, and only an opponent that has learned it makes COUNTER the better move.
    The observation is noise, so that an untrained greedy policy makes all sorts of moves.
    """

    ATTACK, COUNTER = 6, 7
    seat_spaces = spaces.Box(-1, 1, (8,)), spaces.Discrete(8)
    observation_space, action_space = (batch_space(space, 2) for space in seat_spaces)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._noise(), {}

    def step(self, actions):
        outcome = self._beats(*actions) - self._beats(*actions[::-1])
        return self._noise(), float(outcome), True, False, {"outcome": outcome}

    def _noise(self):
        return self.np_random.uniform(-1, 1, (2, 8)).astype(np.float32)

    def _beats(self, move, other):
        return int(other < self.ATTACK if move == self.ATTACK else (move, other) == (self.COUNTER, self.ATTACK))


gym.register("CombinationLock-v0", CombinationLock)
gym.register("Ambush-v0", Ambush)
