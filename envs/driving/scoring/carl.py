"""CaRL's reward (Jaeger et al. 2025): the share of the route gained, times factors for driving well."""

from typing import NamedTuple

import numpy as np

from ..actors import contacts
from ..map.lanes import Whereabouts
from ..world import SPEED_LIMIT_MPS, STEP_S, World
from .scoreboard import is_outside

OVERSPEED_MPS = 2.23  # this far over the limit, nothing is paid
FORECASTS_S = (0.1, 0.3, 0.5, 0.7, 0.9)
GRUDGE_STEPS = 500  # how long a near miss or a discomfort lowers the reward
# Acceleration forwards and sideways, m/s2; jerk, whole and forwards, m/s3; yaw rate, rad/s, and its change, rad/s2.
COMFORT_LOW = np.array([-20.0, -9.0, 0.0, -30.0, -1.0, -3.0])
COMFORT_HIGH = np.array([10.0, 9.0, 30.0, 30.0, 1.0, 3.0])
SMOOTHING = 0.3  # the newest step's share of a rate. CaRL filters them too: each touch of a pedal would be a jolt.


class Memory(NamedTuple):
    motion: np.ndarray  # (n, 3): the last step's velocity forwards and to the right, and its yaw
    rates: np.ndarray  # (n, 3): acceleration forwards and to the right, and the yaw rate; smoothed
    grudges: np.ndarray  # (n, 7) steps left: of each discomfort, then of a near miss

    @classmethod
    def empty(cls, n: int) -> "Memory":
        return cls(np.zeros((n, 3)), np.zeros((n, 3)), np.zeros((n, 7), np.int64))

    def start(self, index: int, yaw: float) -> None:
        self.motion[index], self.rates[index], self.grudges[index] = (0, 0, yaw), 0, 0


def soft_factors(memory: Memory, world: World, place: Whereabouts) -> np.ndarray:
    """The product of the factors, from 0 to 1. Call it once a step."""
    is_near_miss = np.any([contacts(world.actors, ahead_s, False) for ahead_s in FORECASTS_S], axis=0)
    breaches = np.column_stack([_discomforts(memory, world), is_near_miss])
    memory.grudges[:] = np.where(breaches, GRUDGE_STEPS, np.maximum(memory.grudges - 1, 0))
    comfort = 1 - 0.5 * (memory.grudges[:, :-1] > 0).mean(axis=1)
    safety = np.where(memory.grudges[:, -1] > 0, 0.5, 1.0)
    centring = np.where(place.in_junction, 1.0, np.clip(1 - place.offset_m / (place.width_m / 2), 0, 1))
    pace = np.clip(1 - (np.hypot(*world.state.velocity.T) - SPEED_LIMIT_MPS) / OVERSPEED_MPS, 0, 1)
    return ~is_outside(place) * centring * pace * safety * comfort


def _discomforts(memory: Memory, world: World) -> np.ndarray:
    motion = np.column_stack([world.state.velocity, world.state.yaw])
    change = motion - memory.motion
    change[:, 2] = (change[:, 2] + np.pi) % (2 * np.pi) - np.pi
    rates = change / STEP_S
    rates[:, :2] += rates[:, 2:] * motion[:, 1::-1] * (-1, 1)  # the car's own frame turns
    jolts = SMOOTHING * (rates - memory.rates) / STEP_S
    memory.motion[:], memory.rates[:] = motion, memory.rates + jolts * STEP_S
    forwards, sideways, yaw_rate = memory.rates.T
    values = np.column_stack([forwards, sideways, np.hypot(*jolts.T[:2]), jolts[:, 0], yaw_rate, jolts[:, 2]])
    return (values < COMFORT_LOW) | (values > COMFORT_HIGH)
