"""Replaying a log's controls through our car, from each logged state."""

from typing import NamedTuple

import numpy as np

from .dynamics import GEAR, Cars, drive, follow
from .logs import Log
from .parameters import Physics

HORIZONS_S = (1.0, 3.0)
STANDING_MPS = 0.3  # a spawned car reports up to this while it settles on its springs


class Prediction(NamedTuple):
    """Where our car is, and where the real one was: (starts, horizons, 4) of x, y, yaw and speed."""

    starts: np.ndarray  # the rows that the replays start from
    ours: np.ndarray
    real: np.ndarray

    @property
    def errors_m(self) -> np.ndarray:
        return np.linalg.norm((self.ours - self.real)[..., :2], axis=-1)


def logged_cars(physics: Physics, log: Log, factors: np.ndarray | float = 1.0) -> Cars:
    """Return a car for each row. What a log omits, such as the engine's speed, is estimated from earlier rows only."""
    cars = Cars.empty(len(log.t))
    cars.factors[:] = factors
    if log.speed[0] > STANDING_MPS:
        cars.cruise(physics, 0, log.speed[0])
    if log.gear[0] > 0:
        cars.internals[0, GEAR] = min(log.gear[0], len(physics.gear_ratios))
    elif log.speed[0] <= STANDING_MPS:
        cars.internals[0, GEAR] = 0  # CARLA spawns a car in neutral
    cars.speed[:] = log.speed
    follow(physics, cars, np.diff(log.t), log.controls, log.gear)
    return cars


def predict(
    physics: Physics,
    log: Log,
    horizons_s: tuple[float, ...] = HORIZONS_S,
    stride: int = 1,
    factors: np.ndarray | float = 1.0,
) -> Prediction:
    """Replay the controls from every `stride`-th row that has the longest horizon, the last one, left after it."""
    starts = np.flatnonzero(log.t + horizons_s[-1] <= log.t[-1] + 1e-9)[::stride]
    cars = Cars(*(array[starts] for array in logged_cars(physics, log, factors)))
    position, yaw = np.column_stack([log.x[starts], log.y[starts]]), log.yaw[starts]
    velocity, gear = np.empty((len(starts), 2)), np.empty(len(starts))
    row, now = starts.copy(), log.t[starts]
    row_ends = np.append(log.t[1:], np.inf)
    ours, real = [], []
    for horizon_s in horizons_s:
        end = log.t[starts] + horizon_s
        while (now < end).any():
            until = np.minimum(row_ends[row], end)
            drive(physics, cars, log.controls[row], until - now, position, yaw, velocity, gear)
            row, now = row + (until == row_ends[row]), until
        ours.append(np.column_stack([position, yaw, cars.speed]))
        real.append(np.column_stack([np.interp(end, log.t, values) for values in (log.x, log.y, log.yaw, log.speed)]))
    return Prediction(starts, np.stack(ours, axis=1), np.stack(real, axis=1))


def mean_errors(*predictions: Prediction) -> dict[str, float]:
    """The mean position errors at `HORIZONS_S`, over all the starts of all the predictions."""
    means = np.concatenate([prediction.errors_m for prediction in predictions]).mean(axis=0)
    return {f"error_{horizon_s:g}s_m": float(mean) for horizon_s, mean in zip(HORIZONS_S, means)}
