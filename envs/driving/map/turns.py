"""Which turns a car can make, and the repair of centre lines that loop in a sharp bend."""

import math

import numpy as np

from ...common.compiling import compiled, inlined

TIGHTEST_TURN_M = 4.0  # the radius that every car reaches at low speed, with the weakest steering of training
STRAY_M = 1.2  # a line can be driven if a car stays this near it
AIM_M = 3.0  # the trial car steers for the point this far ahead
TRIAL_STEP_M = 0.25
LEAP_M, ON_LINE_M = 8, 0.01  # it leaps this far where the points ahead are this near its course
RUN_UP_M = 8  # of straight road before and after a turn that is tried by itself
ROUNDED_M = 6.0  # the radius that replaces a loop, if the lane has room for it
KERB_M = 0.8  # a rounded centre line stays this far from the inner corner of its lane


@compiled
def first_miss(points: np.ndarray) -> int:
    """Drive a trial car along points that are 1 m apart. Return the point at which it strays too far, or -1.

    Curvature alone would not tell: a car easily cuts a short kink, but cannot keep up a long turn of a larger radius.
    """
    x, y, point, last = points[0, 0], points[0, 1], 0, len(points) - 2
    yaw = math.atan2(points[1, 1] - y, points[1, 0] - x)
    cos, sin = math.cos(yaw), math.sin(yaw)
    for _ in range(int(2 * len(points) / TRIAL_STEP_M)):
        while True:
            dx, dy = points[point + 1, 0] - points[point, 0], points[point + 1, 1] - points[point, 1]
            share = ((x - points[point, 0]) * dx + (y - points[point, 1]) * dy) / (dx**2 + dy**2 + 1e-12)
            if share < 1:
                break
            if point == last:
                return -1
            point += 1
        share = max(share, 0.0)
        if (points[point, 0] + share * dx - x) ** 2 + (points[point, 1] + share * dy - y) ** 2 > STRAY_M**2:
            break
        aim = min(int(point + share + AIM_M), last)
        beyond = point + share + AIM_M - aim
        to_x = points[aim, 0] + beyond * (points[aim + 1, 0] - points[aim, 0]) - x
        to_y = points[aim, 1] + beyond * (points[aim + 1, 1] - points[aim, 1]) - y
        curvature = 2 * (to_y * cos - to_x * sin) / (to_x**2 + to_y**2 + 1e-12)  # pure pursuit
        turn = TRIAL_STEP_M * min(max(curvature, -1 / TIGHTEST_TURN_M), 1 / TIGHTEST_TURN_M)
        x, y = x + TRIAL_STEP_M * (cos - sin * turn / 2), y + TRIAL_STEP_M * (sin + cos * turn / 2)
        turn_cos, turn_sin = (
            1 - turn**2 * (1 / 2 - turn**2 * (1 / 24)),
            turn - turn**3 * (1 / 6),
        )  # as the turn is small
        cos, sin = cos * turn_cos - sin * turn_sin, sin * turn_cos + cos * turn_sin
        if abs(turn) < ON_LINE_M * TRIAL_STEP_M and _is_dead_ahead(points, point, x, y, cos, sin):
            x, y = x + LEAP_M * cos, y + LEAP_M * sin
    return point


@inlined
def _is_dead_ahead(points: np.ndarray, point: int, x: float, y: float, cos: float, sin: float) -> bool:
    """Return whether all that the trial car would aim at during a leap lies on its present course."""
    end = point + LEAP_M + int(AIM_M) + 2
    if end >= len(points):
        return False
    for row in range(end, point, -1):
        if abs((points[row, 1] - y) * cos - (points[row, 0] - x) * sin) > ON_LINE_M:
            return False
    return (points[end, 0] - x) * cos + (points[end, 1] - y) * sin > LEAP_M


@compiled
def is_too_tight(line: np.ndarray) -> bool:
    """Return whether no car can follow this polyline, arriving and leaving straight."""
    length = 0.0
    for i in range(1, len(line)):
        length += math.hypot(line[i, 0] - line[i - 1, 0], line[i, 1] - line[i - 1, 1])
    if not length > 1:
        return False
    points, count, along = np.empty((int(length) + 1 + 2 * RUN_UP_M, 2)), 0, 0.0
    for i in range(1, len(line)):
        step = math.hypot(line[i, 0] - line[i - 1, 0], line[i, 1] - line[i - 1, 1])
        while count < along + step:
            for axis in range(2):
                start, end = line[i - 1, axis], line[i, axis]
                points[RUN_UP_M + count, axis] = start + (count - along) / step * (end - start)
            count += 1
        along += step
    first, last = RUN_UP_M, RUN_UP_M + count - 1
    for metres in range(1, RUN_UP_M + 1):
        for axis in range(2):
            points[first - metres, axis] = (1 + metres) * points[first, axis] - metres * points[first + 1, axis]
            points[last + metres, axis] = (1 + metres) * points[last, axis] - metres * points[last - 1, axis]
    return first_miss(points[: last + RUN_UP_M + 1]) >= 0


def unfolded(centre: np.ndarray, leftwards: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Return a lane's centre line, (n, 3) in the order of s, with a smooth bend in place of each loop.

    A centre line runs backwards where it lies farther from the reference line than that line's radius. `leftwards` has
    the reference line's unit normals.
    """
    line, forwards = centre[:, 0] + 1j * centre[:, 1], leftwards[:, 1] - 1j * leftwards[:, 0]
    backwards = np.flatnonzero((np.diff(line) * (forwards[:-1] + forwards[1:]).conj()).real < -1e-3)
    if not len(backwards):
        return centre
    mended = 0
    for run in np.split(backwards, np.flatnonzero(np.diff(backwards) > 1) + 1):
        if run[-1] < mended:
            continue
        for margin in range(len(line)):  # widen the stretch until an arc fits between its ends
            start, end = max(run[0] - margin, 0), min(run[-1] + 1 + margin, len(line) - 1)
            chord, half_turn = line[end] - line[start], abs(np.angle(forwards[end] / forwards[start])) / 2
            room_m = max(widths[start : end + 1].min() / 2 - KERB_M, 0.0)
            radius_m = min(ROUNDED_M, room_m / (1 - math.cos(half_turn) + 1e-9))
            is_ahead = min((chord * forwards[start].conj()).real, (chord * forwards[end].conj()).real) > 0
            if is_ahead and abs(chord) >= 2 * radius_m * math.sin(half_turn):
                handle_m = abs(chord) / (3 * math.cos(half_turn / 2) ** 2)  # brings a Bezier curve close to an arc
                near, far = line[start] + handle_m * forwards[start], line[end] - handle_m * forwards[end]
                t = np.linspace(0, 1, end - start + 1)
                curve = (1 - t) ** 3 * line[start] + 3 * t * (1 - t) * ((1 - t) * near + t * far) + t**3 * line[end]
                line[start : end + 1], mended = curve, end
                break
            if start == 0 or end == len(line) - 1:  # the lane ends too soon, so the loop stays
                break
    return np.column_stack([line.real, line.imag, centre[:, 2]])
