"""The drone's catching task, as a control problem for MPC."""

import numpy as np
import torch as th
from gymnasium import spaces
from torch import Tensor

from ....envs.drone.definitions import CAMERA_AHEAD_M, HOLD_BELOW_M, LOWEST_M, MAX_AIM_RAD, MAX_THRUST_MPS, STEP_S
from ....envs.drone.interception import Tolerances, best_meetings
from ....envs.drone.picture import with_plan
from ...algorithms.mpc.problem import ControlProblem, Forecast, Forecaster
from .forecasters import KeypointForecaster, PathForecaster

UNDER_FLOOR_COST = 30.0  # for each metre


class Catching(ControlProblem):
    """A state is the drone's position, its velocity and its mobility; a target is the object's future position.

    The cost is Visual Reaction's: the L1 distance, in each step, from the point under the target.
    Only the thrust is planned, with no model of the walls. The camera is aimed at the first target, from the position
    that the drone will have after this step.
    """

    forecaster_class: type[Forecaster] = KeypointForecaster
    hold: Tensor

    def __init__(self, action_space: spaces.Box) -> None:
        super().__init__(spaces.Box(-1, 1, (3,)))
        self.register_buffer("hold", th.tensor([0, 0, HOLD_BELOW_M]), persistent=False)

    def dynamics(self, states: Tensor, actions: Tensor) -> Tensor:
        position, velocity, mobility = states.split((3, 3, 1), dim=-1)
        velocity = th.addcmul(velocity, mobility, actions, value=MAX_THRUST_MPS)
        return th.cat([th.add(position, velocity, alpha=STEP_S), velocity, mobility], dim=-1)

    def _offsets(self, states: Tensor, targets: Tensor) -> Tensor:
        return targets[..., :3] - self.hold - states[..., :3]

    def cost(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        ahead, aside, up = self._offsets(states, targets).abs().unbind(-1)
        return ahead + aside + up

    def describe(self, states: Tensor, targets: Tensor) -> Tensor:
        return th.cat([2 * self._offsets(states, targets), states[..., :3], states[..., 3:6] / 3], dim=-1)

    def act(self, planned: Tensor, forecast: Forecast) -> Tensor:
        ahead, aside, up = (forecast.targets[:, 0, :3] - self.dynamics(forecast.state, planned)[:, :3]).unbind(1)
        aim = th.stack([th.atan2(aside, ahead), th.atan2(up, th.hypot(ahead, aside) - CAMERA_AHEAD_M)], dim=1)
        return th.cat([planned, (aim / aim.new_tensor(MAX_AIM_RAD)).clamp(-1, 1)], dim=1)

    def illustrate(self, picture: np.ndarray, targets: np.ndarray, states: np.ndarray) -> np.ndarray:
        return with_plan(picture, targets[:, :3], states[:, :3])


class Intercepting(Catching):
    """Plans to the catch: a candidate costs as much as the cheapest meeting with the object that it leaves the drone.

    Targets are those of `PathForecaster`. Bare positions count as certain, with room to catch anywhere above the floor.

    :param below_m: how far under the object's centre the drone is when it catches.
    :param room_weight: the weight of -log of the probability that there is room for the drone.
    :param tolerances: fields of `Tolerances`.
    """

    forecaster_class = PathForecaster
    n_steps_beyond = 32

    def __init__(
        self, action_space: spaces.Box, below_m: float = 0.45, room_weight: float = 12.0, **tolerances: float
    ) -> None:
        super().__init__(action_space)
        self.below_m, self.room_weight = below_m, room_weight
        if not all(name in Tolerances._fields and value > 0 for name, value in tolerances.items()):
            names = ", ".join(Tolerances._fields)
            raise ValueError(f"Intercepting takes below_m, room_weight, and numbers above 0 for {names}.")
        self.limits = Tolerances(**{name: float(value) for name, value in tolerances.items()})

    def cost(self, states: Tensor, actions: Tensor, targets: Tensor) -> Tensor:
        return states.new_zeros(states.shape[:2])

    def cost_to_go(self, states: list[Tensor], targets: Tensor) -> Tensor:
        planned = th.stack([each.transpose(1, 2) for each in states], dim=1)
        return targets.new_tensor(self._meetings(planned.numpy(force=True), targets.numpy(force=True))[0])

    def _meetings(self, states: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        stations = targets[..., :3] - (0, 0, self.below_m)
        spreads, risks = np.zeros_like(stations), UNDER_FLOOR_COST * (LOWEST_M - stations[..., 2]).clip(min=0)
        if targets.shape[-1] == 7:
            spreads, risks = targets[..., 3:6], risks + self.room_weight * targets[..., 6]
        states, stations, spreads, risks = (
            np.ascontiguousarray(part, np.float64) for part in (states, stations, spreads, risks)
        )
        return best_meetings(states, stations, spreads, risks, self.limits)

    def illustrate(self, picture: np.ndarray, targets: np.ndarray, states: np.ndarray) -> np.ndarray:
        """Both end at the meeting. After the horizon, the plan is drawn at a constant thrust."""
        step = self._meetings(states[None, ..., None], targets[None])[1].item()
        plan, n = states[: step + 1, :3], step + 1 - len(states)
        if n > 0:
            steps = np.arange(1, n + 1)[:, None]
            coasting = plan[-1] + steps * STEP_S * states[-1, 3:6]
            gap = targets[step, :3] - (0, 0, self.below_m) - coasting[-1]
            plan = np.concatenate([plan, coasting + gap * steps * (steps + 1) / (n * (n + 1))])
        return with_plan(picture, targets[: step + 1, :3], plan)
