"""What lights and stop signs ask of the policy's car, and whether it obeys. The rules are Roach's."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from ..map.stop_lines import StopLines
from ..routing.routes import Progress
from ..world import Lights, WorldState

SIGHT_M = 20
STOP_ZONE_M = 8.0  # a stop counts when the car's centre is this near the line; farther back, it only queues
STOPPED_MPS = 0.1
LINE_SHARE = 0.8  # of its lane's width
SAME_LEVEL_M = 3.0


class Signs(NamedTuple):
    """All (n,). A line is an index among those of the car's town, or -1."""

    light_m: np.ndarray  # along the route to its next red or yellow light; infinity if none is in sight
    is_yellow: np.ndarray
    sign_m: np.ndarray  # the same for a stop sign at which the car has yet to stop
    pending: np.ndarray  # that sign's line
    settled: np.ndarray  # the line that the car has stopped at, or has run: it asks no more until it is left behind
    ran_light: np.ndarray  # in the last step
    ran_sign: np.ndarray

    @classmethod
    def empty(cls, n: int) -> "Signs":
        far, none = (np.full(n, np.inf) for _ in range(2)), (np.full(n, -1) for _ in range(2))
        flags = (np.zeros(n, np.bool_) for _ in range(3))
        return cls(next(far), next(flags), next(far), *none, *flags)


@compiled
def _distance_on_route(points: np.ndarray, progress: Progress, i: int, lines: StopLines, line: int) -> float:
    """How far ahead the route crosses this line; infinity if it does not within sight."""
    (x, y, _), (cos, sin) = lines.position[line], lines.heading[line]
    for point in range(progress.point[i], min(progress.point[i] + SIGHT_M, progress.last_point[i])):
        dx, dy = points[i, point, 0] - x, points[i, point, 1] - y
        before_m = -(dx * cos + dy * sin)
        past_m = (points[i, point + 1, 0] - x) * cos + (points[i, point + 1, 1] - y) * sin
        if before_m > 0 and past_m >= 0 and abs(dy * cos - dx * sin) < lines.width_m[line] / 2:
            distance = point + before_m - progress.along_m[i]
            return distance if distance >= 0 else np.inf
    return np.inf


@compiled
def watch_signs(
    indices: np.ndarray,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    points: np.ndarray,
    progress: Progress,
    signs: Signs,
    half_length_m: float,
    step_s: float,
) -> None:
    """A line is run when the car's tail is on it: from 0.8 half-lengths behind its centre to 1 m behind its end."""
    places = lines.position
    for i in indices:
        signs.light_m[i] = signs.sign_m[i] = np.inf
        signs.pending[i], signs.ran_light[i], signs.ran_sign[i] = -1, False, False
        (x, y, z), speed = state.position[i], math.hypot(state.velocity[i, 0], state.velocity[i, 1])
        first = lines.first[state.town[i]]
        for line in range(first, lines.first[state.town[i] + 1]):
            dx, dy, local = x - places[line, 0], y - places[line, 1], line - first
            if dx**2 + dy**2 > SIGHT_M**2 or abs(z - places[line, 2]) > SAME_LEVEL_M:
                if signs.settled[i] == local:
                    signs.settled[i] = -1
                continue
            if signs.settled[i] == local:
                continue
            (cos, sin), is_light = lines.heading[line], lines.is_light[line]
            past_m, aside_m = dx * cos + dy * sin, abs(dy * cos - dx * sin)
            is_facing = cos * math.cos(state.yaw[i]) + sin * math.sin(state.yaw[i]) > 0
            tail_m = 0.8 * half_length_m
            is_on_tail = tail_m <= past_m <= max(half_length_m + 1, tail_m + speed * step_s)  # no step jumps over it
            if is_facing and aside_m < lines.width_m[line] / 2:
                if not is_light and speed < STOPPED_MPS and -STOP_ZONE_M < past_m < half_length_m + 1:
                    signs.settled[i] = local
                    continue
                is_shut = not is_light or lights.is_red[i, local]
                if is_shut and is_on_tail and aside_m < LINE_SHARE * lines.width_m[line] / 2:
                    signs.ran_light[i], signs.ran_sign[i], signs.settled[i] = is_light, not is_light, local
            if is_light and not (lights.is_red[i, local] or lights.is_yellow[i, local]):
                continue
            distance = _distance_on_route(points, progress, i, lines, line)
            if is_light and distance < signs.light_m[i]:
                signs.light_m[i], signs.is_yellow[i] = distance, lights.is_yellow[i, local]
            elif not is_light and distance < signs.sign_m[i]:
                signs.sign_m[i], signs.pending[i] = distance, local
