"""The drone's catching task, as a control problem for MPC."""

import numpy as np
import torch as th
from gymnasium import spaces
from torch import Tensor

from ....envs.drone.definitions import CAMERA_AHEAD_M, HOLD_BELOW_M, MAX_AIM_RAD, MAX_THRUST_MPS, STEP_S
from ....envs.drone.picture import with_plan
from ...algorithms.mpc.problem import ControlProblem, Forecast
from .forecasters import KeypointForecaster


class Catching(ControlProblem):
    """A state is the drone's position, its velocity and its mobility; a target is the object's future position.

    Only the thrust is planned, with no model of the walls. The camera is aimed at the first target, from the position
    that the drone will have after this step.
    """

    forecaster_class = KeypointForecaster
    hold: Tensor

    def __init__(self, action_space: spaces.Box) -> None:
        super().__init__(spaces.Box(-1, 1, (3,)))
        self.register_buffer("hold", th.tensor([0, 0, HOLD_BELOW_M]), persistent=False)

    def dynamics(self, states: Tensor, actions: Tensor) -> Tensor:
        position, velocity, mobility = states.split((3, 3, 1), dim=-1)
        velocity = th.addcmul(velocity, mobility, actions, value=MAX_THRUST_MPS)
        return th.cat([th.add(position, velocity, alpha=STEP_S), velocity, mobility], dim=-1)

    def _offsets(self, states: Tensor, targets: Tensor) -> Tensor:
        return targets - self.hold - states[..., :3]

    def cost(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        ahead, aside, up = self._offsets(states, targets).abs().unbind(-1)
        return ahead + aside + up

    def describe(self, states: Tensor, targets: Tensor) -> Tensor:
        return th.cat([2 * self._offsets(states, targets), states[..., :3], states[..., 3:6] / 3], dim=-1)

    def act(self, planned: Tensor, forecast: Forecast) -> Tensor:
        ahead, aside, up = (forecast.targets[:, 0] - self.dynamics(forecast.state, planned)[:, :3]).unbind(1)
        aim = th.stack([th.atan2(aside, ahead), th.atan2(up, th.hypot(ahead, aside) - CAMERA_AHEAD_M)], dim=1)
        return th.cat([planned, (aim / aim.new_tensor(MAX_AIM_RAD)).clamp(-1, 1)], dim=1)

    def illustrate(self, picture: np.ndarray, targets: np.ndarray, states: np.ndarray) -> np.ndarray:
        return with_plan(picture, targets, states[:, :3])
