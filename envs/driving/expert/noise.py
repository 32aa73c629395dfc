"""Noise on the pedals and the steering, so that demonstrations show how to recover from mistakes."""

import numpy as np

from ..controls import to_controls
from ..world import WorldState

PUSH_CHANCE = 0.03  # the probability that a push starts in a step
PUSH_FADE = 0.85  # a push decays by this factor each step
JITTER = 0.25  # the scale of the white noise, relative to that of a push
FULL_PUSH_MPS = 8.0  # a faster car gets weaker pushes on its steering, which throw it sideways just as hard
LAPSE_STEPS = 15  # the mean length of a lapse
URGENT_BRAKE = 0.7  # asking for this much ends a lapse, while the drive can still be saved


class ControlNoise:
    """Decaying random pushes, white noise, and lapses in which the pedals stay as they were.

    Without lapses, the expert would never demonstrate how to brake when braking is overdue.
    """

    def __init__(self, n: int, pedal: float, steer: float, lapse_share: float) -> None:
        self.strengths, self.lapse_share = np.array([pedal, steer]), lapse_share
        self.pushes, self.is_lapsing = np.zeros((n, 2)), np.zeros(n, np.bool_)
        # A step's uniform numbers: six for the pushes, then one for the lapses, where each is in use.
        self._draws = np.empty((n, 6 * bool(pedal or steer) + bool(lapse_share)))

    def clear(self, index: int) -> None:
        self.pushes[index], self.is_lapsing[index] = 0, False

    def apply(self, controls: np.ndarray, state: WorldState, rngs: list[np.random.Generator]) -> np.ndarray:
        if not self._draws.size:
            return controls
        for rng, row in zip(rngs, self._draws):
            rng.random(out=row)
        is_urgent = controls[:, 2] >= URGENT_BRAKE
        controls = self._pushed(controls, state.velocity[:, 0])
        if self.lapse_share:
            start_chance = self.lapse_share / (1 - self.lapse_share) / LAPSE_STEPS
            self.is_lapsing ^= self._draws[:, -1] < np.where(self.is_lapsing, 1 / LAPSE_STEPS, start_chance)
            self.is_lapsing &= ~is_urgent
            controls[self.is_lapsing, ::2] = state.control[self.is_lapsing, ::2]
        return controls

    def _pushed(self, controls: np.ndarray, speeds: np.ndarray) -> np.ndarray:
        if not self.strengths.any():
            return controls
        starts, sizes, jitter = (2 * self._draws[:, :6] - 1).reshape(-1, 3, 2).transpose(1, 0, 2)
        self.pushes = np.where(np.abs(starts) < PUSH_CHANCE, sizes, PUSH_FADE * self.pushes)
        actions = np.column_stack([controls[:, 0] - controls[:, 2], controls[:, 1]])
        noise = self.strengths * (self.pushes + JITTER * jitter)
        noise[:, 1] *= (FULL_PUSH_MPS / np.maximum(speeds, FULL_PUSH_MPS)) ** 2
        return to_controls(actions + noise)
