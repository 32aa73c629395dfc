"""Forecasting a moving target. A motion is (n, 3, axes): position, velocity and acceleration, with time in steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch as th
from gymnasium import spaces
from torch import Tensor

from .problem import Forecast, Forecaster

KINDS = ("motion", "position", "kalman")


class Estimate(NamedTuple):
    state: Tensor
    motion: Tensor
    features: Tensor


def extrapolate(motion: Tensor, horizon: int) -> Tensor:
    """(n, horizon, axes): the positions after each step, at a constant acceleration."""
    steps = th.arange(1, horizon + 1, device=motion.device)[:, None]
    position, velocity, acceleration = motion[:, :, None].unbind(1)
    return position + steps * velocity + steps * (steps - 1) / 2 * acceleration


def kalman_step(memory: Tensor | None, measured: Tensor, error: float, jolt: float, speed: float) -> Tensor:
    """One step of a constant-velocity Kalman filter on each axis. `measured` is (n, axes). Returns the new memory.

    :param memory: (n, axes, 5): position, velocity, and the covariance's three entries; zero to start a filter.
    :param error: the standard deviation of a measurement.
    :param jolt: the standard deviation of the change of velocity in one step.
    :param speed: the standard deviation of the initial velocity.
    """
    first = th.stack([measured, *(th.full_like(measured, value) for value in (0, error**2, 0, speed**2))], dim=-1)
    if memory is None:
        return first
    position, velocity, pp, pv, vv = memory.unbind(-1)
    position, pp, pv, vv = position + velocity, pp + 2 * pv + vv, pv + vv, vv + jolt**2
    gain, velocity_gain, innovation = pp / (pp + error**2), pv / (pp + error**2), measured - position
    moments = (position + gain * innovation, velocity + velocity_gain * innovation)
    filtered = th.stack([*moments, (1 - gain) * pp, (1 - gain) * pv, vv - velocity_gain * pv], dim=-1)
    return th.where(memory[..., 2:3] == 0, first, filtered)


class MotionForecaster(Forecaster, ABC):
    """A forecaster whose labels are the target's true motion. It does not predict bounces, but runs anew each step.

    `kind` selects the forecast: "motion" extrapolates the estimate. The baselines hold the target still, at its
    estimated "position" or at that position after a "kalman" filter.

    :param loss_weights: the weights of the L1 errors of position, velocity and acceleration.
    :param kalman: `error`, `jolt` and `speed` for `kalman_step`.
    """

    kind = "motion"

    def __init__(
        self,
        observation_space: spaces.Space,
        loss_weights: Sequence[float] = (1.0, 0.1, 0.1),
        kalman: Sequence[float] = (0.03, 0.02, 0.1),
    ) -> None:
        super().__init__(observation_space)
        if len(loss_weights) != 3 or len(kalman) != 3 or min(kalman) <= 0:
            raise ValueError("a forecaster's loss_weights and kalman are three numbers each, the latter above 0.")
        self.loss_weights, self.kalman = loss_weights, kalman

    @abstractmethod
    def estimate(self, observations: Any) -> Estimate: ...

    def forward(self, observations: Any, horizon: int, memory: Tensor | None) -> tuple[Forecast, Tensor | None]:
        state, motion, features = self.estimate(observations)
        if self.kind == "motion":
            return Forecast(state, extrapolate(motion, horizon), features), None
        position = motion[:, 0]
        memory = kalman_step(memory, position, *self.kalman) if self.kind == "kalman" else None
        position = position if memory is None else memory[..., 0]
        return Forecast(state, position[:, None].expand(-1, horizon, -1), features), memory

    def losses(self, observations: Any, labels: Tensor) -> dict[str, Tensor]:
        return self.motion_losses(self.estimate(observations).motion, labels)

    def motion_losses(self, motion: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """The loss, and the mean Euclidean errors in the labels' units. Only three rows of `labels` count."""
        labels = labels[:, :3]
        loss = (motion - labels).abs().mean(dim=(0, 2)) @ motion.new_tensor(self.loss_weights)
        errors = (motion.detach() - labels).norm(dim=2).mean(dim=0)
        return {"loss": loss, **dict(zip(("position_error", "velocity_error", "acceleration_error"), errors))}
