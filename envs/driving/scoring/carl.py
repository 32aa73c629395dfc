"""CaRL's reward (Jaeger et al. 2025): route progress, multiplied by soft penalties for driving badly."""

from typing import NamedTuple

import numpy as np

from ..actors import find_collisions
from ..map.lanes import LanePosition
from ..world import STEP_S, World
from .comfort import HISTORY_STEPS, discomforts

OVERSPEED_MPS = 2.23  # the reward falls to 0 this far over the speed limit
FORECASTS_S = (0.1, 0.3, 0.5, 0.7, 0.9)  # a collision forecast at any of these horizons is a near miss
STOPPED_MPS = 0.1  # a slower car has no near miss
PENALTY_STEPS = 500  # how long a near miss or a discomfort lowers the reward


class CarlState(NamedTuple):
    motion: np.ndarray  # (n, 3): the last step's velocity forwards and to the right, and its yaw
    history: np.ndarray  # (n, 4, HISTORY_STEPS), as `discomforts` takes it
    n_samples: np.ndarray  # (n,) how many steps of the history belong to this episode
    grudges: np.ndarray  # (n, 7) steps for which each comfort penalty, then the near-miss penalty, still applies

    @classmethod
    def empty(cls, n: int) -> "CarlState":
        return cls(np.zeros((n, 3)), np.zeros((n, 4, HISTORY_STEPS)), np.zeros(n, np.int64), np.zeros((n, 7), np.int64))

    def start(self, index: int, yaw: float) -> None:
        for array in self:
            array[index] = 0
        self.motion[index, 2] = yaw


def soft_factors(memory: CarlState, world: World, lane: LanePosition, is_outside: np.ndarray) -> np.ndarray:
    """Return the product of the soft penalty factors, from 0 to 1. Call it once a step: it updates `memory`."""
    speeds = np.hypot(*world.state.velocity.T)
    is_near_miss = np.any([find_collisions(world.actors, ahead_s, False) for ahead_s in FORECASTS_S], axis=0)
    _remember_motion(memory, world)
    breaches = np.column_stack([discomforts(memory.history, memory.n_samples), is_near_miss & (speeds >= STOPPED_MPS)])
    memory.grudges[:] = np.where(breaches, PENALTY_STEPS, np.maximum(memory.grudges - 1, 0))
    comfort = 1 - 0.5 * (memory.grudges[:, :-1] > 0).mean(axis=1)
    safety = np.where(memory.grudges[:, -1] > 0, 0.5, 1.0)
    centring = np.where(lane.in_junction, 1.0, np.clip(1 - lane.offset_m / (lane.width_m / 2), 0, 1))
    speeding = np.clip(1 - (speeds - world.speed_limit_mps) / OVERSPEED_MPS, 0, 1)
    return ~is_outside * centring * speeding * safety * comfort


def _remember_motion(memory: CarlState, world: World) -> None:
    """Append this step to the history. As in CARLA, acceleration is the change of velocity over the step."""
    state, (forwards, right, yaw) = world.state, memory.motion.T
    turn = (state.yaw - yaw + np.pi) % (2 * np.pi) - np.pi
    cos, sin = np.cos(turn), np.sin(turn)
    before = np.column_stack([forwards * cos + right * sin, right * cos - forwards * sin])  # in the car's present frame
    acceleration = (state.velocity - before) / STEP_S
    newest = np.column_stack([acceleration, np.hypot(*acceleration.T), memory.history[:, 3, -1] + turn])
    memory.history[:] = np.concatenate([memory.history[:, :, 1:], newest[:, :, None]], axis=2)
    memory.n_samples[:] = np.minimum(memory.n_samples + 1, HISTORY_STEPS)
    memory.motion[:] = np.column_stack([state.velocity, state.yaw])
