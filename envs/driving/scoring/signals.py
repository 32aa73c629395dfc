"""The traffic lights and stop signs ahead of the ego car, and whether it runs them.

As in CARLA, the trigger volume of a stop sign is a square of 0.9 lane widths whose far edge is the stop line.
"""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from ..map.stop_lines import StopLines
from ..routing.tracker import Progress
from ..world import Lights, WorldState

NEAR_M = 20  # how far ahead stop lines are seen at Roach's speeds
FAR_M = 130  # and under speed limits: a stop from 25 m/s at 3 m/s2 takes 104 m
REACH_M = 30.0  # no rule looks at a line that is farther away
STOPPED_MPS = 0.1
TRIGGER_WIDTHS = 0.9
SAME_LEVEL_M = 3.0
STEEPEST = 0.15  # a far line that lies steeper above or below the car is on another level
BRAKED_MPS = 1.5  # a braking car's mean speed in a step may exceed its final speed by this much


class LineRule(NamedTuple):
    """When a stop line is obeyed or run. The defaults are those of training. `_widths` are widths of the lane."""

    reach_widths: float = 0.4  # how far the line reaches to each side of the lane's centre
    stop_m: float = 8.0  # a stop sign is obeyed by a stop within this distance of the line, plus `stop_widths`
    stop_widths: float = 0.0
    run_widths: float = math.nan  # it is run once the car's centre is this far past it; NaN: as a red light is run
    queue_m: float = 0.0  # running it is free after a stop within this distance of the trigger volume


class SignalStatus(NamedTuple):
    """Each ego car's status; all (n,). A stop line is an index among those of the car's town, or -1 for none."""

    light_m: np.ndarray  # along the route to the next red or yellow light; infinity if none is in sight
    is_yellow: np.ndarray
    sign_m: np.ndarray  # likewise to the next stop sign at which the car has yet to stop
    pending: np.ndarray  # the stop line of that sign, once it is within `NEAR_M`
    settled: np.ndarray  # a stop line that the car has stopped at or run; ignored until it is `NEAR_M` away
    excused: np.ndarray  # a stop line before which the car has queued; see `LineRule.queue_m`
    ran_light: np.ndarray  # in the last step
    ran_sign: np.ndarray

    @classmethod
    def empty(cls, n: int) -> "SignalStatus":
        initial = (np.inf, False, np.inf, -1, -1, -1, False, False)
        return cls(*(np.full(n, value) for value in initial))


@compiled
def _relative(lines: StopLines, line: int, x: float, y: float) -> tuple[float, float]:
    """Return how far a point lies past the line, and how far beside the line's middle."""
    dx, dy = x - lines.position[line, 0], y - lines.position[line, 1]
    cos, sin = lines.heading[line, 0], lines.heading[line, 1]
    return dx * cos + dy * sin, abs(dy * cos - dx * sin)


@compiled
def _is_same_signal(lines: StopLines, first: int, known: int, line: int) -> bool:
    """Return whether a line is the town's line `known`, or continues it across a neighbouring lane."""
    if known < 0:
        return False
    other = first + known
    past_m, aside_m = _relative(lines, other, lines.position[line, 0], lines.position[line, 1])
    cos = lines.heading[line, 0] * lines.heading[other, 0] + lines.heading[line, 1] * lines.heading[other, 1]
    return abs(past_m) < 2 and aside_m < NEAR_M and cos > 0.9 and lines.is_light[line] == lines.is_light[other]


@compiled
def judge_lines(
    indices: np.ndarray,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    signals: SignalStatus,
    rule: LineRule,
    half_length_m: float,
    step_s: float,
) -> None:
    """Update, for these environments, which stop lines the car has obeyed or run.

    A red light is run when its line lies under the car's tail: from 0.8 half-lengths behind the centre to 1 m behind
    the rear. That stretch grows with the speed, so that no step jumps over it.
    """
    positions = lines.position
    for i in indices:
        signals.ran_light[i] = signals.ran_sign[i] = False
        x, y, z = state.position[i, 0], state.position[i, 1], state.position[i, 2]
        speed, first = math.hypot(state.velocity[i, 0], state.velocity[i, 1]), lines.first[state.town[i]]
        stride_m, tail_m = (speed + BRAKED_MPS) * step_s, 0.8 * half_length_m
        crossed, crossed_aside_m = -1, np.inf  # where the lines of two lanes overlap, the nearer one counts
        for line in range(first, lines.first[state.town[i] + 1]):
            squared, local = (x - positions[line, 0]) ** 2 + (y - positions[line, 1]) ** 2, line - first
            is_level = abs(z - positions[line, 2]) <= SAME_LEVEL_M
            if signals.settled[i] == local and (squared > NEAR_M**2 or not is_level):
                signals.settled[i] = -1
            if squared > REACH_M**2 or not is_level:
                if signals.excused[i] == local:
                    signals.excused[i] = -1
                continue
            (past_m, aside_m), width_m = _relative(lines, line, x, y), lines.width_m[line]
            if lines.heading[line, 0] * math.cos(state.yaw[i]) + lines.heading[line, 1] * math.sin(state.yaw[i]) <= 0:
                continue
            is_crossing = tail_m <= past_m <= max(half_length_m + 1, tail_m + stride_m)
            if not lines.is_light[line]:
                if speed < STOPPED_MPS and aside_m < max(rule.reach_widths, 0.5) * width_m:
                    if -rule.stop_m - rule.stop_widths * width_m < past_m < half_length_m + 1:
                        signals.settled[i] = local
                    elif rule.queue_m and -rule.queue_m - TRIGGER_WIDTHS * width_m < past_m < 0:
                        signals.excused[i] = local
                if not math.isnan(rule.run_widths):
                    is_crossing = 0 < past_m - rule.run_widths * width_m <= stride_m
            if is_crossing and aside_m < min(rule.reach_widths * width_m, crossed_aside_m):
                crossed, crossed_aside_m = line, aside_m
        if crossed >= 0 and not _is_same_signal(lines, first, signals.settled[i], crossed):
            if not lines.is_light[crossed]:
                signals.ran_sign[i] = not _is_same_signal(lines, first, signals.excused[i], crossed)
                signals.settled[i] = crossed - first
            elif lights.is_red[i, crossed - first]:
                signals.ran_light[i], signals.settled[i] = True, crossed - first


@compiled
def _distance_on_route(
    points: np.ndarray, progress: Progress, i: int, lines: StopLines, line: int, sight_m: int
) -> float:
    """Return how far ahead the route crosses this stop line; infinity if it does not within sight."""
    point, end = progress.point[i], min(progress.point[i] + sight_m, progress.last_point[i])
    while point < end:
        past_m, aside_m = _relative(lines, line, points[i, point, 0], points[i, point, 1])
        next_past_m, _ = _relative(lines, line, points[i, point + 1, 0], points[i, point + 1, 1])
        if past_m < 0 <= next_past_m and aside_m < lines.width_m[line] / 2:
            distance = point - past_m - progress.along_m[i]
            return distance if distance >= 0 else np.inf
        # Points are 1 m apart, so those that are skipped cannot reach the line.
        point += max(int(math.sqrt(past_m**2 + aside_m**2) - lines.width_m[line]), 1)
    return np.inf


@compiled
def sight_lines(
    indices: np.ndarray,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    points: np.ndarray,
    progress: Progress,
    signals: SignalStatus,
    sight_m: int,
) -> None:
    """Update, for these environments, the distances to the next light and stop sign on the route."""
    positions = lines.position
    for i in indices:
        signals.light_m[i] = signals.sign_m[i] = np.inf
        signals.pending[i] = -1
        x, y, z = state.position[i, 0], state.position[i, 1], state.position[i, 2]
        first = lines.first[state.town[i]]
        for line in range(first, lines.first[state.town[i] + 1]):
            squared, local = (x - positions[line, 0]) ** 2 + (y - positions[line, 1]) ** 2, line - first
            if squared > sight_m**2 or abs(z - positions[line, 2]) > max(SAME_LEVEL_M, STEEPEST * math.sqrt(squared)):
                continue
            is_light = lines.is_light[line]
            is_green = is_light and not (lights.is_red[i, local] or lights.is_yellow[i, local])
            if is_green or _is_same_signal(lines, first, signals.settled[i], line):
                continue
            distance = _distance_on_route(points, progress, i, lines, line, sight_m)
            if is_light and distance < signals.light_m[i]:
                signals.light_m[i], signals.is_yellow[i] = distance, lights.is_yellow[i, local]
            elif not is_light and distance < signals.sign_m[i]:
                signals.sign_m[i], signals.pending[i] = distance, local if squared <= NEAR_M**2 else -1
