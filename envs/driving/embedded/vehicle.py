"""CARLA's Lincoln MKZ as a kinematic bicycle, with the constants that World on Rails and PDM-Lite fitted to it."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled

# These three were fitted together, so none of them is a dimension of the real car.
WHEEL_ANGLE_RAD = 0.36848  # at full steer
SLIP_RATIO = 1.0684
REAR_AXLE_M = 1.41783

SPEEDS_MPS = np.array([0.0, 3.0, 6.0, 10.0, 20.0, 40.0])
THROTTLES = np.array([0.3, 0.5, 0.75, 1.0])  # below the first, the engine gives no force
ACCELERATIONS_MPS2 = np.array(  # by throttle and speed; the last column is not fitted, and gives the car a top speed
    [
        [0.0, 0.0, 0.0, 0.0, 0.0, 0.0],
        [1.4, 1.0, 0.6, 0.3, 0.4, 0.0],
        [3.9, 3.5, 3.1, 2.6, 1.6, 0.0],
        [7.6, 6.7, 5.9, 5.0, 3.0, 0.0],
    ]
)
BRAKE_MPS2 = 7.3
MAX_DELAY_STEPS = 2
TOP_GEAR = 5
SUBSTEPS = 2

# The columns of `Cars.traits`, which are a car's dynamics parameters; their fitted values; their random ranges.
STEERING, POWER, BRAKING, DRAG_MPS2, STEER_LAG_S, DELAY_STEPS, GEAR_SPAN_MPS = range(7)
FITTED_TRAITS = np.array([1.0, 1.0, 1.0, 0.2, 0.0, 0.0, 7.0])
LOW_TRAITS = np.array([0.85, 0.7, 0.7, 0.05, 0.0, 0.0, 4.0])
HIGH_TRAITS = np.array([1.35, 1.4, 1.4, 0.6, 0.15, MAX_DELAY_STEPS + 1.0, 10.0])


class Cars(NamedTuple):
    """The ego cars' dynamics parameters and internal state, which a policy does not observe."""

    traits: np.ndarray  # (n, 7)
    speed: np.ndarray  # (n,) m/s
    wheel: np.ndarray  # (n,) the steering that the wheels have reached, -1 to 1
    recent_controls: np.ndarray  # (n, MAX_DELAY_STEPS + 1, 3), the newest first

    @classmethod
    def empty(cls, n: int) -> "Cars":
        return cls(np.tile(FITTED_TRAITS, (n, 1)), np.zeros(n), np.zeros(n), np.zeros((n, MAX_DELAY_STEPS + 1, 3)))

    def reset(self, index: int, rng: np.random.Generator | None) -> None:
        """Put one car at rest. Its dynamics are random with an `rng`, and otherwise the fitted ones."""
        self.traits[index] = FITTED_TRAITS if rng is None else rng.uniform(LOW_TRAITS, HIGH_TRAITS)
        self.speed[index] = self.wheel[index] = self.recent_controls[index] = 0


@compiled
def _bracket(knots: np.ndarray, value: float) -> tuple[int, float]:
    """Return the index of the interval that holds the value, and the value's fraction of the way along it."""
    low = 0
    while low < len(knots) - 2 and value > knots[low + 1]:
        low += 1
    return low, min((value - knots[low]) / (knots[low + 1] - knots[low]), 1.0)


@compiled
def acceleration(traits: np.ndarray, speed: float, throttle: float, brake: float) -> float:
    braking = BRAKE_MPS2 * traits[BRAKING] * brake
    if throttle < THROTTLES[0]:
        return -traits[DRAG_MPS2] * (1 - throttle / THROTTLES[0]) - braking
    row, down = _bracket(THROTTLES, throttle)
    column, across = _bracket(SPEEDS_MPS, speed)
    table = ACCELERATIONS_MPS2
    weaker = table[row, column] * (1 - across) + table[row, column + 1] * across
    stronger = table[row + 1, column] * (1 - across) + table[row + 1, column + 1] * across
    return traits[POWER] * (weaker * (1 - down) + stronger * down) - braking


@compiled
def drive(
    cars: Cars,
    controls: np.ndarray,
    seconds: float,
    position: np.ndarray,
    yaw: np.ndarray,
    velocity: np.ndarray,
    gear: np.ndarray,
) -> None:
    """Move every car under its (throttle, steer, brake), updating the last four arrays in place. No car reverses."""
    dt = seconds / SUBSTEPS
    for i in range(len(controls)):
        traits, recent = cars.traits[i], cars.recent_controls[i]
        for pedal in range(3):
            for age in range(MAX_DELAY_STEPS, 0, -1):
                recent[age, pedal] = recent[age - 1, pedal]
            recent[0, pedal] = controls[i, pedal]
        delay = int(traits[DELAY_STEPS])
        throttle, steer, brake = recent[delay, 0], recent[delay, 1], recent[delay, 2]
        slip = 0.0
        for _ in range(SUBSTEPS):
            cars.wheel[i] += (steer - cars.wheel[i]) * dt / (dt + traits[STEER_LAG_S])
            slip = math.atan(SLIP_RATIO * math.tan(WHEEL_ANGLE_RAD * traits[STEERING] * cars.wheel[i]))
            speed = max(cars.speed[i] + acceleration(traits, cars.speed[i], throttle, brake) * dt, 0.0)
            distance = (cars.speed[i] + speed) / 2 * dt
            turn = distance * math.sin(slip) / REAR_AXLE_M
            position[i, 0] += distance * math.cos(yaw[i] + slip + turn / 2)
            position[i, 1] += distance * math.sin(yaw[i] + slip + turn / 2)
            yaw[i] += turn
            cars.speed[i] = speed
        velocity[i, 0], velocity[i, 1] = cars.speed[i] * math.cos(slip), cars.speed[i] * math.sin(slip)
        gear[i] = min(1 + int(cars.speed[i] / traits[GEAR_SPAN_MPS]), TOP_GEAR)
