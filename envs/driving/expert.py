"""The driver that gives demonstrations.

It has no memory and knows nothing of its car's traits: all that it acts on can be seen in an observation,
so a policy can copy it.
"""

import math

import numpy as np

from ..compiling import compiled
from .routes import Progress
from .world import WorldState

TURN_SPEED_SHARE = 0.75
TURN_SIGHT_M = 12
FULL_TURN_RAD = 0.6  # with this much turning in sight, the speed is down to its share
AIM_M = 2.5  # the aim point lies this far along the route, and `AIM_S` of driving farther
AIM_S = 0.35
STEER_PER_RAD = 1.6
MAX_THROTTLE = 0.75
CRUISE_THROTTLE = 0.3


@compiled
def _pedal(shortfall_mps: float) -> float:
    """Throttle above zero, brake below. Slightly too fast, the car only rolls."""
    if shortfall_mps > 0:
        return min(CRUISE_THROTTLE + 0.3 * shortfall_mps, MAX_THROTTLE)
    if shortfall_mps > -0.5:
        return CRUISE_THROTTLE * (1 + shortfall_mps / 0.5)
    return max(0.2 * (shortfall_mps + 0.5), -1.0)


@compiled
def expert_actions(state: WorldState, points: np.ndarray, progress: Progress, cruise_mps: float) -> np.ndarray:
    """(n, 2) acceleration and steer: head for a point on the route, and slow down for turns."""
    actions = np.empty((len(state.yaw), 2), np.float32)
    for i in range(len(state.yaw)):
        speed, here, last = (
            math.hypot(state.velocity[i, 0], state.velocity[i, 1]),
            progress.point[i],
            progress.last_point[i],
        )
        turn = 0.0
        for point in range(here, min(here + TURN_SIGHT_M, last) + 1):
            turn = max(turn, abs((points[i, point, 2] - points[i, here, 2] + math.pi) % math.tau - math.pi))
        target_mps = cruise_mps * (1 - (1 - TURN_SPEED_SHARE) * min(turn / FULL_TURN_RAD, 1.0))

        aim_m = progress.along_m[i] + AIM_M + AIM_S * speed
        point = min(int(aim_m), last)
        heading, beyond_m = points[i, point, 2], aim_m - point
        x = points[i, point, 0] + beyond_m * math.cos(heading) - state.position[i, 0]
        y = points[i, point, 1] + beyond_m * math.sin(heading) - state.position[i, 1]
        bearing = (math.atan2(y, x) - state.yaw[i] + math.pi) % math.tau - math.pi
        actions[i, 0] = _pedal(target_mps - speed)
        actions[i, 1] = min(max(STEER_PER_RAD * bearing, -1.0), 1.0)
    return actions
