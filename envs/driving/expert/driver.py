"""The scripted expert: it steers for a point ahead on the route, and brakes for obstacles and signals.

It has no memory and does not know its car's dynamics. All that it uses is observable, so a policy can imitate it.
"""

import math

import numpy as np

from ...common.compiling import compiled
from ..actors import free_distances
from ..routing.tracker import Progress, RouteTracker
from ..scoring.signals import SignalStatus
from ..world import CAR_LENGTH_M, World, WorldState

TURN_SPEED_SHARE = 0.75
TURN_SIGHT_M = 12
FULL_TURN_RAD = 0.6  # a turn this sharp within `TURN_SIGHT_M` lowers the speed to `TURN_SPEED_SHARE`
AIM_M = 2.5  # the aim point lies this far along the route, plus the distance driven in `AIM_S`
AIM_S = 0.35
STEER_PER_RAD = 1.6
MAX_THROTTLE = 0.75
CRUISE_THROTTLE = 0.3

CALM_STEER_PER_RAD = 1.1  # used in traffic: with the higher gain a sluggish car weaves, and there is no room for that
SIGHT_POINTS = 24
FORESIGHT_S = (0.8, 3.0)  # avoid the ground that a vehicle, and a walker, would cover in this time
GAP_M = CAR_LENGTH_M / 2 + 3.0  # from the car's centre to an obstacle, once stopped
LINE_GAP_M = 4.5
CLOSING_PER_S = 0.6  # the allowed speed, in m/s for each metre left before the stopping point
CRAWL_MPS = 0.4  # if the allowed speed is below this, stop
YELLOW_BRAKE_MPS2 = 4.5  # if stopping needs more than this, drive through a yellow light
BRAKE_PER_MPS = 0.45
HOLDING_BRAKE = 0.3


def expert_actions(world: World, routes: RouteTracker, signals: SignalStatus | None, cruise_mps: float) -> np.ndarray:
    """Return (n, 2) acceleration and steer. `signals` is None in empty streets, where nothing needs avoiding."""
    gain = STEER_PER_RAD if signals is None else CALM_STEER_PER_RAD
    actions = _follow(world.state, routes.points, routes.progress, cruise_mps, gain)
    if signals is not None:
        speeds = np.hypot(*world.state.velocity.T)
        _brake_in_time(actions[:, 0], speeds, _room_m(world, routes, signals, speeds))
    return actions


def _room_m(world: World, routes: RouteTracker, signals: SignalStatus, speeds: np.ndarray) -> np.ndarray:
    """Return how far each car may go before it has to stop."""
    actors, progress = world.actors, routes.progress
    ahead = np.minimum(progress.point[:, None] + np.arange(2, SIGHT_POINTS), progress.last_point[:, None])
    paths = routes.points[np.arange(len(ahead))[:, None], ahead]
    paths[:, :, 2] = ahead - progress.along_m[:, None]
    n_points, obstacles = np.full((len(paths), 1), float(SIGHT_POINTS)), actors.is_vehicle | actors.is_walker
    free_m = free_distances(paths[:, None], n_points, 0, actors, obstacles, *FORESIGHT_S)[:, 0]
    is_too_late = (speeds**2 > 2 * YELLOW_BRAKE_MPS2 * (signals.light_m - CAR_LENGTH_M / 2)) & (speeds > 2)
    light_m = np.where(signals.is_yellow & is_too_late, np.inf, signals.light_m)
    return np.minimum(free_m - GAP_M, np.minimum(light_m, signals.sign_m) - LINE_GAP_M)


@compiled
def _pedal(shortfall_mps: float) -> float:
    """Return the acceleration action for a speed error. A car that is slightly too fast only eases the throttle."""
    if shortfall_mps > 0:
        return min(CRUISE_THROTTLE + 0.3 * shortfall_mps, MAX_THROTTLE)
    if shortfall_mps > -0.5:
        return CRUISE_THROTTLE * (1 + shortfall_mps / 0.5)
    return max(0.2 * (shortfall_mps + 0.5), -1.0)


@compiled
def _brake_in_time(pedals: np.ndarray, speeds: np.ndarray, room_m: np.ndarray) -> None:
    """Lower `pedals` in place, so that each car can stop within its `room_m`."""
    for i in range(len(pedals)):
        allowed_mps = CLOSING_PER_S * room_m[i]
        if allowed_mps < CRAWL_MPS:
            pedal = -HOLDING_BRAKE - BRAKE_PER_MPS * speeds[i]
        elif allowed_mps < speeds[i]:
            pedal = BRAKE_PER_MPS * (allowed_mps - speeds[i])
        else:
            pedal = _pedal(allowed_mps - speeds[i])
        pedals[i] = max(min(pedals[i], pedal), -1.0)


@compiled
def _follow(state: WorldState, points: np.ndarray, progress: Progress, cruise_mps: float, gain: float) -> np.ndarray:
    """Return the actions that steer for the aim point and slow down for turns."""
    actions = np.empty((len(state.yaw), 2), np.float32)
    for i in range(len(state.yaw)):
        speed = math.hypot(state.velocity[i, 0], state.velocity[i, 1])
        here, last = progress.point[i], progress.last_point[i]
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
        actions[i, 1] = min(max(gain * bearing, -1.0), 1.0)
    return actions
