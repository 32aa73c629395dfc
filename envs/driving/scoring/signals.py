"""The traffic lights and stop signs ahead of the ego car, and whether it runs them, by Roach's criteria."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from ..map.stop_lines import StopLines
from ..routing.tracker import Progress
from ..world import Lights, WorldState

NEAR_M = 20  # how far ahead stop lines are seen at Roach's speeds
FAR_M = 130  # and under speed limits: a stop from 25 m/s at 3 m/s2 takes 104 m
STOP_ZONE_M = 8.0  # a stop counts only this near the line; a car that stops farther back is merely queueing
STOPPED_MPS = 0.1
LINE_SHARE = 0.8  # of its lane's width
SAME_LEVEL_M = 3.0
STEEPEST = 0.15  # a far line that lies steeper above or below the car is on another level


class SignalStatus(NamedTuple):
    """Each ego car's status; all (n,). A stop line is an index among those of the car's town, or -1 for none."""

    light_m: np.ndarray  # along the route to the next red or yellow light; infinity if none is in sight
    is_yellow: np.ndarray
    sign_m: np.ndarray  # likewise to the next stop sign at which the car has yet to stop
    pending: np.ndarray  # the stop line of that sign, once it is within `NEAR_M`
    settled: np.ndarray  # a stop line that the car has stopped at or run; ignored until it is `NEAR_M` away
    ran_light: np.ndarray  # in the last step
    ran_sign: np.ndarray

    @classmethod
    def empty(cls, n: int) -> "SignalStatus":
        initial = (np.inf, False, np.inf, -1, -1, False, False)
        return cls(*(np.full(n, value) for value in initial))


@compiled
def _distance_on_route(
    points: np.ndarray, progress: Progress, i: int, lines: StopLines, line: int, sight_m: int
) -> float:
    """Return how far ahead the route crosses this stop line; infinity if it does not within sight."""
    (x, y, _), (cos, sin) = lines.position[line], lines.heading[line]
    point, end = progress.point[i], min(progress.point[i] + sight_m, progress.last_point[i])
    while point < end:
        dx, dy = points[i, point, 0] - x, points[i, point, 1] - y
        before_m = -(dx * cos + dy * sin)
        past_m = (points[i, point + 1, 0] - x) * cos + (points[i, point + 1, 1] - y) * sin
        if before_m > 0 and past_m >= 0 and abs(dy * cos - dx * sin) < lines.width_m[line] / 2:
            distance = point + before_m - progress.along_m[i]
            return distance if distance >= 0 else np.inf
        point += max(int(math.sqrt(dx**2 + dy**2) - lines.width_m[line]), 1)  # the points between cannot reach the line
    return np.inf


@compiled
def update_signals(
    indices: np.ndarray,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    points: np.ndarray,
    progress: Progress,
    signals: SignalStatus,
    half_length_m: float,
    step_s: float,
    sight_m: int,
) -> None:
    """Update `signals` in place for these environments.

    A line is run when it lies under the car's tail: from 0.8 half-lengths behind the centre to 1 m behind the rear.
    """
    positions = lines.position
    for i in indices:
        signals.light_m[i] = signals.sign_m[i] = np.inf
        signals.pending[i], signals.ran_light[i], signals.ran_sign[i] = -1, False, False
        (x, y, z), speed = state.position[i], math.hypot(state.velocity[i, 0], state.velocity[i, 1])
        first = lines.first[state.town[i]]
        for line in range(first, lines.first[state.town[i] + 1]):
            dx, dy, local = x - positions[line, 0], y - positions[line, 1], line - first
            squared, climb_m = dx**2 + dy**2, abs(z - positions[line, 2])
            is_near = squared <= NEAR_M**2 and climb_m <= SAME_LEVEL_M
            if signals.settled[i] == local:
                if not is_near:
                    signals.settled[i] = -1
                continue
            if squared > sight_m**2 or (not is_near and climb_m > STEEPEST * math.sqrt(squared)):
                continue
            (cos, sin), is_light = lines.heading[line], lines.is_light[line]
            past_m, aside_m = dx * cos + dy * sin, abs(dy * cos - dx * sin)
            is_facing = cos * math.cos(state.yaw[i]) + sin * math.sin(state.yaw[i]) > 0
            tail_m = 0.8 * half_length_m
            is_on_tail = tail_m <= past_m <= max(half_length_m + 1, tail_m + speed * step_s)  # no step jumps over it
            if is_near and is_facing and aside_m < lines.width_m[line] / 2:
                if not is_light and speed < STOPPED_MPS and -STOP_ZONE_M < past_m < half_length_m + 1:
                    signals.settled[i] = local
                    continue
                must_stop = not is_light or lights.is_red[i, local]
                if must_stop and is_on_tail and aside_m < LINE_SHARE * lines.width_m[line] / 2:
                    signals.ran_light[i], signals.ran_sign[i], signals.settled[i] = is_light, not is_light, local
            if is_light and not (lights.is_red[i, local] or lights.is_yellow[i, local]):
                continue
            distance = _distance_on_route(points, progress, i, lines, line, sight_m)
            if is_light and distance < signals.light_m[i]:
                signals.light_m[i], signals.is_yellow[i] = distance, lights.is_yellow[i, local]
            elif not is_light and distance < signals.sign_m[i]:
                signals.sign_m[i], signals.pending[i] = distance, local if is_near else -1
