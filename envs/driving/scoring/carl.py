"""CaRL's reward (Jaeger et al. 2025): route progress, multiplied by soft penalties for driving badly."""

from typing import NamedTuple

import numpy as np

from ..actors import find_collisions
from ..map.lanes import LanePosition
from ..world import SPEED_LIMIT_MPS, STEP_S, World
from .infractions import is_outside

OVERSPEED_MPS = 2.23  # the reward falls to 0 this far over the speed limit
FORECASTS_S = (0.1, 0.3, 0.5, 0.7, 0.9)  # a collision forecast at any of these horizons is a near miss
PENALTY_STEPS = 500  # how long a near miss or a discomfort lowers the reward
# Acceleration forwards and sideways, m/s2; jerk, total and forwards, m/s3; yaw rate, rad/s; yaw acceleration, rad/s2.
COMFORT_LOW = np.array([-20.0, -9.0, 0.0, -30.0, -1.0, -3.0])
COMFORT_HIGH = np.array([10.0, 9.0, 30.0, 30.0, 1.0, 3.0])
SMOOTHING = 0.3  # the newest step's weight in a rate. CaRL filters rates too, or each touch of a pedal would be a jerk.


class CarlState(NamedTuple):
    motion: np.ndarray  # (n, 3): the last step's velocity forwards and to the right, and its yaw
    rates: np.ndarray  # (n, 3): acceleration forwards and to the right, and the yaw rate; smoothed
    grudges: np.ndarray  # (n, 7) steps for which each comfort penalty, then the near-miss penalty, still applies

    @classmethod
    def empty(cls, n: int) -> "CarlState":
        return cls(np.zeros((n, 3)), np.zeros((n, 3)), np.zeros((n, 7), np.int64))

    def start(self, index: int, yaw: float) -> None:
        self.motion[index], self.rates[index], self.grudges[index] = (0, 0, yaw), 0, 0


def soft_factors(memory: CarlState, world: World, lane: LanePosition) -> np.ndarray:
    """Return the product of the soft penalty factors, from 0 to 1. Call it once a step: it updates `memory`."""
    is_near_miss = np.any([find_collisions(world.actors, ahead_s, False) for ahead_s in FORECASTS_S], axis=0)
    breaches = np.column_stack([_discomforts(memory, world), is_near_miss])
    memory.grudges[:] = np.where(breaches, PENALTY_STEPS, np.maximum(memory.grudges - 1, 0))
    comfort = 1 - 0.5 * (memory.grudges[:, :-1] > 0).mean(axis=1)
    safety = np.where(memory.grudges[:, -1] > 0, 0.5, 1.0)
    centring = np.where(lane.in_junction, 1.0, np.clip(1 - lane.offset_m / (lane.width_m / 2), 0, 1))
    speeding = np.clip(1 - (np.hypot(*world.state.velocity.T) - SPEED_LIMIT_MPS) / OVERSPEED_MPS, 0, 1)
    return ~is_outside(lane) * centring * speeding * safety * comfort


def _discomforts(memory: CarlState, world: World) -> np.ndarray:
    motion = np.column_stack([world.state.velocity, world.state.yaw])
    change = motion - memory.motion
    change[:, 2] = (change[:, 2] + np.pi) % (2 * np.pi) - np.pi
    rates = change / STEP_S
    rates[:, :2] += rates[:, 2:] * motion[:, 1::-1] * (-1, 1)  # corrects for the rotation of the car's frame
    jerks = SMOOTHING * (rates - memory.rates) / STEP_S
    memory.motion[:], memory.rates[:] = motion, memory.rates + jerks * STEP_S
    forwards, sideways, yaw_rate = memory.rates.T
    values = np.column_stack([forwards, sideways, np.hypot(*jerks.T[:2]), jerks[:, 0], yaw_rate, jerks[:, 2]])
    return (values < COMFORT_LOW) | (values > COMFORT_HIGH)
