"""The scripted expert: it steers for a point ahead on the route, and brakes for obstacles and signals.

It has no memory. It knows the fitted car, but not how the dynamics of an episode differ from the fit. All else that it
uses can be perceived, so a policy can imitate it; only a speed limit is in no observation.
"""

import math

import numpy as np

from ...common.compiling import compiled
from ..actors import free_distances
from ..car.dynamics import curvature, holding_throttle
from ..routing.tracker import Progress, RouteTracker
from ..scoring.signals import SignalStatus
from ..settings import DrivingSettings
from ..world import World, WorldState
from .merging import merging_room_m

USUAL_SPEED_MPS = 6.0  # the `env.expert_speed` that stands for the route's cruising speed, with speed limits
MOST_HASTE = 1.05  # times the cruising speed, which is still under the limit
PREVIEW_S = 1.3  # the speed lags its target by about this
TURN_SPEED_SHARE = 0.75
TURN_SIGHT_M = 12
FULL_TURN_RAD = 0.6  # a turn this sharp within `TURN_SIGHT_M` lowers the speed to `TURN_SPEED_SHARE`

# The aim point lies this far along the route. At speed it must be far, or the steering's lag makes the car weave.
AIM_M, AIM_S, AIM_S_PER_MPS = 2.5, 0.35, 0.02
PURSUIT_GAIN = 1.7  # pure pursuit has 2, which cuts corners, since the car's centre slips towards the inside of a turn

MAX_THROTTLE = 0.75
PEDAL_PER_MPS = 0.16  # for each m/s of error
LOW_GEARS_MPS, PEDAL_PER_MPS_GROWTH = 8.0, 0.014  # for each m/s above this, as the throttle does less in high gears
TABLE_MPS = np.arange(0.0, 31.0)  # the speeds at which the fitted car's response is tabulated

SIGHT_POINTS, FAR_SIGHT_POINTS = 24, 110  # the second is for `env.speed_limits`
FORESIGHT_S = (0.8, 3.0)  # avoid the ground that a vehicle, and a walker, would cover in this time
GAP_M = 3.0  # from the car's nose to an obstacle, once stopped
LINE_GAP_M = 1.55  # likewise to a stop line
CLOSING_PER_S = 0.6  # the allowed speed, in m/s for each metre left before the stopping point
GENTLE_BRAKE_MPS2 = 3.0  # farther back, the allowed speed needs no more than this
CRAWL_MPS = 0.4  # if the allowed speed is below this, stop
YELLOW_BRAKE_MPS2 = 4.5  # if stopping needs more than this, drive through a yellow light
FULL_BRAKE_MPS2 = 7.0  # if stopping needs this, the brake is pressed fully
HOLDING_BRAKE = 0.3


class ScriptedExpert:
    def __init__(self, settings: DrivingSettings, world: World, routes: RouteTracker, signals: SignalStatus) -> None:
        self.settings, self.world, self.routes, self.signals = settings, world, routes, signals
        physics, self._free_road_m = world.car.physics, np.full(len(world.state.town), np.inf)
        self._holding_throttle = np.array([holding_throttle(physics, speed, 0) for speed in TABLE_MPS])
        self._curvature_per_steer = np.array([curvature(physics, speed, 0.25) / 0.25 for speed in TABLE_MPS])

    def actions(self) -> np.ndarray:
        """Return float32 (n, 2) acceleration and steer."""
        state, routes = self.world.state, self.routes
        speeds = np.hypot(*state.velocity.T)
        room_m = self._room_m(speeds) if self.settings.has_traffic else self._free_road_m
        bends = _pursuit_curvatures(state, routes.points, routes.progress)
        return _actions(
            speeds, self._cruise_mps(speeds), room_m, bends, self._holding_throttle, self._curvature_per_steer
        )

    def _cruise_mps(self, speeds: np.ndarray) -> np.ndarray:
        """Return the speed at which to drive on a free road."""
        routes, progress = self.routes, self.routes.progress
        if routes.speeds is None:
            return self.settings.expert_speed * _turn_shares(routes.points, progress)
        soon = np.minimum(progress.point + (PREVIEW_S * speeds).astype(np.int64), progress.last_point)
        cruise_mps = np.minimum(routes.cruise_mps(), routes.speeds.cruise_mps[np.arange(len(soon)), soon])
        return cruise_mps * min(self.settings.expert_speed / USUAL_SPEED_MPS, MOST_HASTE)

    def _room_m(self, speeds: np.ndarray) -> np.ndarray:
        """Return how far each car may go before it has to stop."""
        actors, progress, signals = self.world.actors, self.routes.progress, self.signals
        sight = FAR_SIGHT_POINTS if self.settings.speed_limits else SIGHT_POINTS
        paths = _paths_ahead(self.routes.points, progress, sight)
        n_points, obstacles = np.full((len(paths), 1), float(sight)), actors.is_vehicle | actors.is_walker
        free_m = free_distances(paths[:, None], n_points, 0, actors, obstacles, *FORESIGHT_S)[:, 0]
        nose_m = self.world.car.length_m / 2
        is_too_late = (speeds**2 > 2 * YELLOW_BRAKE_MPS2 * (signals.light_m - nose_m)) & (speeds > 2)
        light_m = np.where(signals.is_yellow & is_too_late, np.inf, signals.light_m)
        line_m = np.minimum(light_m, signals.sign_m)
        return np.minimum.reduce(
            [free_m - nose_m - GAP_M, line_m - nose_m - LINE_GAP_M, merging_room_m(self.world, paths)]
        )


@compiled
def _actions(
    speeds: np.ndarray,
    cruise_mps: np.ndarray,
    room_m: np.ndarray,
    bends: np.ndarray,
    holding_throttle: np.ndarray,
    curvature_per_steer: np.ndarray,
) -> np.ndarray:
    """The pedal is the throttle that holds the target speed, corrected for the error. Below 0, it is the brake."""
    actions = np.empty((len(speeds), 2), np.float32)
    for i, speed in enumerate(speeds):
        room = max(room_m[i], 0.0)
        target = min(cruise_mps[i], _allowed_mps(room))
        gain = PEDAL_PER_MPS + PEDAL_PER_MPS_GROWTH * max(speed - LOW_GEARS_MPS, 0.0)
        pedal = min(_look_up(holding_throttle, target) + gain * (target - speed), _highest_pedal(room, speed))
        actions[i, 0] = min(max(pedal, -1.0), MAX_THROTTLE)
        actions[i, 1] = min(max(bends[i] / _look_up(curvature_per_steer, speed), -1.0), 1.0)
    return actions


@compiled
def _look_up(table: np.ndarray, speed: float) -> float:
    """Interpolate in a table that has a row for each whole m/s."""
    row = min(int(speed), len(table) - 2)
    return table[row] + min(speed - row, 1.0) * (table[row + 1] - table[row])


@compiled
def _allowed_mps(room_m: float) -> float:
    """Return the speed from which the car stops gently within `room_m`: a line near the end, a parabola before it."""
    knee_mps = GENTLE_BRAKE_MPS2 / CLOSING_PER_S
    return min(CLOSING_PER_S * room_m, math.sqrt(max(2 * GENTLE_BRAKE_MPS2 * room_m - knee_mps**2, knee_mps**2)))


@compiled
def _highest_pedal(room_m: float, speed: float) -> float:
    """Return the highest pedal that is safe. It is below 0 if a stop is overdue, or if the car has arrived."""
    needed_mps2 = speed**2 / (2 * room_m + 1.0)
    overdue = (needed_mps2 - GENTLE_BRAKE_MPS2) / (FULL_BRAKE_MPS2 - GENTLE_BRAKE_MPS2)
    pedal = MAX_THROTTLE - (1 + MAX_THROTTLE) * overdue
    return min(pedal, -HOLDING_BRAKE * (1 + speed)) if CLOSING_PER_S * room_m < CRAWL_MPS else pedal


@compiled
def _paths_ahead(points: np.ndarray, progress: Progress, sight: int) -> np.ndarray:
    """Return (n, sight - 2, 3): x, y and the distance from the car, of the route's points from its bonnet on."""
    paths = np.empty((len(points), sight - 2, 3))
    for i in range(len(points)):
        first, last, along_m = progress.point[i] + 2, progress.last_point[i], progress.along_m[i]
        for row in range(sight - 2):
            point = min(first + row, last)
            paths[i, row, 0], paths[i, row, 1], paths[i, row, 2] = (
                points[i, point, 0],
                points[i, point, 1],
                point - along_m,
            )
    return paths


@compiled
def _turn_shares(points: np.ndarray, progress: Progress) -> np.ndarray:
    """Return the share of its cruising speed at which each car takes the turn within `TURN_SIGHT_M`."""
    turns = np.zeros(len(points))
    for i in range(len(points)):
        here = progress.point[i]
        for point in range(here, min(here + TURN_SIGHT_M, progress.last_point[i]) + 1):
            turns[i] = max(turns[i], abs((points[i, point, 2] - points[i, here, 2] + math.pi) % math.tau - math.pi))
    return 1 - (1 - TURN_SPEED_SHARE) * np.minimum(turns / FULL_TURN_RAD, 1.0)


@compiled
def _pursuit_curvatures(state: WorldState, points: np.ndarray, progress: Progress) -> np.ndarray:
    """Return the curvature, in 1/m to the right, of the arc that leads each car to its aim point."""
    bends = np.empty(len(points))
    for i in range(len(points)):
        speed = math.hypot(state.velocity[i, 0], state.velocity[i, 1])
        reach_m = AIM_M + (AIM_S + AIM_S_PER_MPS * speed) * speed
        aim_m = progress.along_m[i] + reach_m
        point = min(int(aim_m), progress.last_point[i])
        heading, beyond_m = points[i, point, 2], aim_m - point
        x = points[i, point, 0] + beyond_m * math.cos(heading) - state.position[i, 0]
        y = points[i, point, 1] + beyond_m * math.sin(heading) - state.position[i, 1]
        bearing = (math.atan2(y, x) - state.yaw[i] + math.pi) % math.tau - math.pi
        bends[i] = PURSUIT_GAIN * bearing / reach_m
    return bends
