"""Roach's "Valeo" reward, and the reasons for which an episode ends."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ...common.batch import Outcome
from ...common.compiling import compiled
from ..routing.routes import Progress
from ..world import WorldState

MAX_SPEED_MPS = 6.0
HALF_LANE_M = 2.0
SMOOTH_STEER = 0.01  # a larger change from one step to the next is punished
STALL_SPEED_MPS = 0.1
STALL_LIMIT_S = 90.0  # longer than any red light, so waiting is not failure
OFF_ROUTE_M = 3.5
JUMP_M = 0.8  # an offset that grows faster than this in one step is the route's doing, not the car's
COMPLETE_SHARE = 0.99
GOAL_RADIUS_M = 10.0


class Ending(IntEnum):
    NONE = 0
    COMPLETED = 1
    TIMED_OUT = 2
    COLLISION = 3  # this and those after it are failures
    OFF_ROUTE = 4
    BLOCKED = 5
    RED_LIGHT = 6
    STOP_SIGN = 7
    NEAR_WALKER = 8  # the moving car's box touches one as the birdview draws it


# Roach's advice for the steps before a failure: a Beta(alpha, beta) for acceleration and for steer, or none.
_GO, _STOP, _TURN, _NO_ADVICE = (2.5, 1.0), (1.0, 1.5), (1.0, 1.0), (math.nan, math.nan)
EXPLORATION_PRIORS = {
    **dict.fromkeys((Ending.COLLISION, Ending.RED_LIGHT, Ending.STOP_SIGN, Ending.NEAR_WALKER), (_STOP, _NO_ADVICE)),
    Ending.OFF_ROUTE: (_GO, _TURN),
    Ending.BLOCKED: (_GO, _NO_ADVICE),
}


class Demands(NamedTuple):
    """What the rules and the traffic ask of each car in this step. The arrays are (n,)."""

    speed_mps: np.ndarray
    fault: np.ndarray  # the ending that an infraction brings, or none
    max_steps: np.ndarray
    off_route_m: float
    stall_steps: int


class LossMeter(NamedTuple):
    """What is remembered of each episode; all (n,)."""

    steps: np.ndarray
    stalled_steps: np.ndarray
    driven_m: np.ndarray
    last_offset_m: np.ndarray
    last_steer: np.ndarray
    ending: np.ndarray

    @classmethod
    def empty(cls, n: int) -> "LossMeter":
        return cls(*(np.zeros(n, kind) for kind in (np.int64, np.int64, float, float, float, np.int64)))


@compiled
def step_reward(
    speed_mps: float, target_mps: float, offset_m: float, heading_error: float, steer_change: float
) -> float:
    speed_term = 1.0 - abs(speed_mps - target_mps) / MAX_SPEED_MPS
    position_term = -abs(offset_m) / HALF_LANE_M
    heading_term = -abs(heading_error)
    action_term = -0.1 if abs(steer_change) > SMOOTH_STEER else 0.0
    return speed_term + position_term + heading_term + action_term


@compiled
def is_off_route(offset_m: float, last_offset_m: float, limit_m: float) -> bool:
    """Both offsets are distances. A car that is beyond the limit but coming back may go on."""
    is_jump = offset_m - last_offset_m > JUMP_M and limit_m == OFF_ROUTE_M  # only Roach's narrow limit excuses one
    return not is_jump and offset_m > max(limit_m, last_offset_m) + 0.01


@compiled
def _has_arrived(i: int, state: WorldState, points: np.ndarray, progress: Progress) -> bool:
    last, dropped_m = progress.last_point[i], progress.dropped_m[i]
    to_goal_m = math.hypot(points[i, last, 0] - state.position[i, 0], points[i, last, 1] - state.position[i, 1])
    return dropped_m + progress.along_m[i] > COMPLETE_SHARE * (dropped_m + last) and to_goal_m < GOAL_RADIUS_M


@compiled
def judge(
    state: WorldState,
    points: np.ndarray,
    progress: Progress,
    tally: LossMeter,
    step_s: float,
    demands: Demands,
    out: Outcome,
) -> None:
    """Reward the last step and decide which episodes end. Arriving and running out of time are truncations."""
    for i in range(len(state.yaw)):
        speed = math.hypot(state.velocity[i, 0], state.velocity[i, 1])
        offset_m, steer = abs(progress.offset_m[i]), state.control[i, 1]
        tally.steps[i] += 1
        tally.driven_m[i] += speed * step_s
        tally.stalled_steps[i] = tally.stalled_steps[i] + 1 if speed < STALL_SPEED_MPS else 0

        ending = Ending.NONE.value
        if demands.fault[i]:
            ending = demands.fault[i]
        elif is_off_route(offset_m, tally.last_offset_m[i], demands.off_route_m):
            ending = Ending.OFF_ROUTE.value
        elif tally.stalled_steps[i] >= demands.stall_steps:
            ending = Ending.BLOCKED.value
        elif _has_arrived(i, state, points, progress):
            ending = Ending.COMPLETED.value
        elif tally.steps[i] >= demands.max_steps[i]:
            ending = Ending.TIMED_OUT.value
        failed = ending >= Ending.COLLISION.value

        steer_change = steer - tally.last_steer[i]
        reward = step_reward(speed, demands.speed_mps[i], offset_m, progress.heading_error[i], steer_change)
        if failed:
            reward -= 1.0 + (speed if demands.fault[i] else 0.0)
        out.rewards[i], out.terminated[i], out.truncated[i] = reward, failed, ending > 0 and not failed
        tally.ending[i], tally.last_offset_m[i], tally.last_steer[i] = ending, offset_m, steer
