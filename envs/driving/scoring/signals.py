"""The traffic lights and stop signs ahead of the ego car, and whether it runs them.

As in CARLA, the trigger volume of a stop sign is a square of 0.9 lane widths whose far edge is the stop line.
"""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import inlined, kernel, widen
from ...common.grid import Grid, entries_at, grid_of_points
from ..actors import SAME_LEVEL_M, STEEPEST
from ..map.stop_lines import StopLines
from ..routing.tracker import Progress
from ..world import STEP_S, Lights, WorldState

NEAR_M = 20  # how far ahead stop lines are seen at Roach's speeds
FAR_M = 130  # and under speed limits: a stop from 25 m/s at 3 m/s2 takes 104 m
REACH_M = 30.0  # no rule looks at a line that is farther away
CELL_M = 16.0
STOPPED_MPS = 0.1
YELLOW_BRAKE_MPS2 = 4.5  # the firmest braking that a yellow light asks for
CRAWL_MPS = 2.0  # a slower car can stop anywhere
TRIGGER_WIDTHS = 0.9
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


@inlined
def is_too_late_to_stop(speed_mps: float, gap_m: float) -> bool:
    """Return whether a car should drive through a yellow light, whose line is this far from its nose."""
    return speed_mps > CRAWL_MPS and speed_mps**2 > 2 * YELLOW_BRAKE_MPS2 * gap_m


@inlined
def _relative(lines: StopLines, line: int, x: float, y: float) -> tuple[float, float]:
    """Return how far a point lies past the line, and how far beside the line's middle."""
    dx, dy = x - lines.position[line, 0], y - lines.position[line, 1]
    cos, sin = lines.heading[line, 0], lines.heading[line, 1]
    return dx * cos + dy * sin, abs(dy * cos - dx * sin)


@inlined
def is_same_signal(lines: StopLines, first: int, known: int, line: int) -> bool:
    """Return whether a line is the town's line `known`, or continues it across a neighbouring lane."""
    if known < 0:
        return False
    other = first + known
    past_m, aside_m = _relative(lines, other, lines.position[line, 0], lines.position[line, 1])
    cos = lines.heading[line, 0] * lines.heading[other, 0] + lines.heading[line, 1] * lines.heading[other, 1]
    return abs(past_m) < 2 and aside_m < NEAR_M and cos > 0.9 and lines.is_light[line] == lines.is_light[other]


@inlined
def _is_within(lines: StopLines, line: int, position: np.ndarray, reach_m: float) -> bool:
    squared = (position[0] - lines.position[line, 0]) ** 2 + (position[1] - lines.position[line, 1]) ** 2
    return squared <= reach_m**2 and abs(position[2] - lines.position[line, 2]) <= SAME_LEVEL_M


@inlined
def _judge_lines(
    i: int,
    nearby: np.ndarray,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    signals: SignalStatus,
    rule: LineRule,
    half_length_m: float,
) -> None:
    """Update which stop lines the car has obeyed or run.

    A red light is run when its line lies under the car's tail: from 0.8 half-lengths behind the centre to 1 m behind
    the rear. That stretch grows with the speed, so that no step jumps over it.
    """
    position, first = state.position[i], lines.first[state.town[i]]
    signals.ran_light[i] = signals.ran_sign[i] = False
    if signals.settled[i] >= 0 and not _is_within(lines, first + signals.settled[i], position, float(NEAR_M)):
        signals.settled[i] = -1
    if signals.excused[i] >= 0 and not _is_within(lines, first + signals.excused[i], position, REACH_M):
        signals.excused[i] = -1
    speed = math.sqrt(state.velocity[i, 0] ** 2 + state.velocity[i, 1] ** 2)
    stride_m, tail_m = (speed + BRAKED_MPS) * STEP_S, 0.8 * half_length_m
    cos, sin = math.cos(state.yaw[i]), math.sin(state.yaw[i])
    crossed, crossed_aside_m = -1, np.inf  # where the lines of two lanes overlap, the nearer one counts
    for k in range(len(nearby)):
        line = widen(nearby[k])
        is_facing = lines.heading[line, 0] * cos + lines.heading[line, 1] * sin > 0
        if not (is_facing and _is_within(lines, line, position, REACH_M)):
            continue
        (past_m, aside_m), width_m = _relative(lines, line, position[0], position[1]), lines.width_m[line]
        is_crossing = tail_m <= past_m <= max(half_length_m + 1, tail_m + stride_m)
        if not lines.is_light[line]:
            if speed < STOPPED_MPS and aside_m < max(rule.reach_widths, 0.5) * width_m:
                if -rule.stop_m - rule.stop_widths * width_m < past_m < half_length_m + 1:
                    signals.settled[i] = line - first
                elif rule.queue_m and -rule.queue_m - TRIGGER_WIDTHS * width_m < past_m < 0:
                    signals.excused[i] = line - first
            if not math.isnan(rule.run_widths):
                is_crossing = 0 < past_m - rule.run_widths * width_m <= stride_m
        if is_crossing and aside_m < min(rule.reach_widths * width_m, crossed_aside_m):
            crossed, crossed_aside_m = line, aside_m
    if crossed >= 0 and not is_same_signal(lines, first, signals.settled[i], crossed):
        if not lines.is_light[crossed]:
            signals.ran_sign[i] = not is_same_signal(lines, first, signals.excused[i], crossed)
            signals.settled[i] = crossed - first
        elif lights.is_red[i, crossed - first]:
            signals.ran_light[i], signals.settled[i] = True, crossed - first


@inlined
def _distance_on_route(
    points: np.ndarray, progress: Progress, i: int, lines: StopLines, line: int, sight_m: int
) -> float:
    """Return how far ahead the route crosses this stop line; infinity if it does not within sight."""
    point, end = progress.point[i], min(progress.point[i] + sight_m, progress.last_point[i])
    while point < end:
        past_m, aside_m = _relative(lines, line, points[i, point, 0], points[i, point, 1])
        beside_m = aside_m - lines.width_m[line] / 2
        if past_m < 0 and beside_m < 0 <= _relative(lines, line, points[i, point + 1, 0], points[i, point + 1, 1])[0]:
            distance = point - past_m - progress.along_m[i]
            return distance if distance >= 0 else np.inf
        # Points are 1 m apart, or 2 where a route was extended, so those that are skipped cannot reach the line.
        point += max(int(max(abs(past_m), beside_m)) - 2, 1)
    return np.inf


@inlined
def _sight_lines(
    i: int,
    nearby: np.ndarray,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    signals: SignalStatus,
    points: np.ndarray,
    progress: Progress,
    sight_m: int,
) -> None:
    """Update the distances to the next light and stop sign on the route."""
    signals.light_m[i] = signals.sign_m[i] = np.inf
    signals.pending[i] = -1
    x, y, z = state.position[i, 0], state.position[i, 1], state.position[i, 2]
    positions, first = lines.position, lines.first[state.town[i]]
    for k in range(len(nearby)):
        line = widen(nearby[k])
        squared, local = (x - positions[line, 0]) ** 2 + (y - positions[line, 1]) ** 2, line - first
        if squared > sight_m**2 or abs(z - positions[line, 2]) > max(SAME_LEVEL_M, STEEPEST * math.sqrt(squared)):
            continue
        is_light = lines.is_light[line]
        is_green = is_light and not (lights.is_red[i, local] or lights.is_yellow[i, local])
        if is_green or is_same_signal(lines, first, signals.settled[i], line):
            continue
        distance = _distance_on_route(points, progress, i, lines, line, sight_m)
        if is_light and distance < signals.light_m[i]:
            signals.light_m[i], signals.is_yellow[i] = distance, lights.is_yellow[i, local]
        elif not is_light and distance < signals.sign_m[i]:
            signals.sign_m[i], signals.pending[i] = distance, local if squared <= NEAR_M**2 else -1


def build_line_grid(lines: StopLines, sight_m: int) -> Grid:
    return grid_of_points(lines.position, max(sight_m, REACH_M), lines.first, CELL_M)


@inlined
def update_signals(
    i: int,
    points: np.ndarray,
    progress: Progress,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    grid: Grid,
    rule: LineRule,
    half_length_m: float,
    sight_m: int,
    signals: SignalStatus,
) -> None:
    entries = entries_at(grid, state.town[i], state.position[i, 0], state.position[i, 1])
    nearby = grid.items[entries.start : entries.stop]
    _judge_lines(i, nearby, state, lights, lines, signals, rule, half_length_m)
    _sight_lines(i, nearby, state, lights, lines, signals, points, progress, sight_m)


@kernel
def start_signals(
    i: int,
    points: np.ndarray,
    progress: Progress,
    state: WorldState,
    lights: Lights,
    lines: StopLines,
    grid: Grid,
    rule: LineRule,
    half_length_m: float,
    sight_m: int,
    signals: SignalStatus,
) -> None:
    signals.settled[i] = signals.excused[i] = -1
    update_signals(i, points, progress, state, lights, lines, grid, rule, half_length_m, sight_m, signals)
