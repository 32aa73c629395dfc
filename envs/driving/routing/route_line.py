"""Turning a path over a road network into a line with commands, and that into points 1 m apart."""

import math

import numpy as np

from ...common.compiling import inlined, kernel
from ..map.network import SegmentArrays
from ..route import Command

STRAIGHT_RAD = math.radians(35)  # a path through a junction that turns less than this gets the command STRAIGHT


def trace_line(segments: SegmentArrays, sources: np.ndarray, vias: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points of a path, (m, 3), and the `Command` at each.

    Piece k of the path runs from the start of the segment `sources[k]` to the end of `vias[k]`.
    """
    count = segments.n_points[sources].sum()
    line, commands = np.empty((count, 3)), np.empty(count, np.int64)
    _trace(segments, sources, vias, line, commands)
    return line, commands


def resample(line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return (n, 3) x, y and heading at each metre of a line, and the row of the line at or before each."""
    along_m = np.empty(len(line))
    _measure(line, along_m)
    count = max(int(along_m[-1]), 1) + 1
    points, rows = np.empty((count, 3)), np.empty(count, np.int64)
    _resample(line, along_m, points, rows)
    return points, rows


@kernel
def _trace(
    segments: SegmentArrays, sources: np.ndarray, vias: np.ndarray, line: np.ndarray, commands: np.ndarray
) -> None:
    row, points = 0, segments.points
    for piece in range(len(sources)):
        start, beside = segments.first_point[sources[piece]], segments.first_point[vias[piece]]
        count, command = segments.n_points[sources[piece]], _command(segments, sources, vias, piece)
        for k in range(count):
            share = k / (count - 1)
            blend = share**2 * (3 - 2 * share)  # a lane change eases in and out
            for axis in range(3):
                line[row, axis] = points[start + k, axis] + (points[beside + k, axis] - points[start + k, axis]) * blend
            commands[row] = command
            row += 1


@inlined
def _command(segments: SegmentArrays, sources: np.ndarray, vias: np.ndarray, piece: int) -> int:
    points, first_point, n_points, _, junctions = segments
    source, via = sources[piece], vias[piece]
    if junctions[via] < 0:
        if via == source:
            return Command.FOLLOW.value
        end, other_end = first_point[source] + n_points[source] - 1, first_point[via] + n_points[via] - 1
        is_right = _turn(points, end - 1, end, end, other_end) > 0
        return Command.CHANGE_RIGHT.value if is_right else Command.CHANGE_LEFT.value
    first = last = piece
    while first > 0 and junctions[vias[first - 1]] == junctions[via]:
        first -= 1
    while last + 1 < len(vias) and junctions[vias[last + 1]] == junctions[via]:
        last += 1
    start, end = first_point[sources[first]], first_point[sources[last]] + n_points[sources[last]] - 1
    turn = _turn(points, start, start + 1, end - 1, end)
    return (
        Command.STRAIGHT.value if abs(turn) < STRAIGHT_RAD else Command.RIGHT.value if turn > 0 else Command.LEFT.value
    )


@inlined
def _turn(points: np.ndarray, a: int, b: int, c: int, d: int) -> float:
    """Return the angle to the right, in rad, from the direction of row a to b, to that of row c to d."""
    before = math.atan2(points[b, 1] - points[a, 1], points[b, 0] - points[a, 0])
    turn = math.atan2(points[d, 1] - points[c, 1], points[d, 0] - points[c, 0]) - before
    return turn - math.copysign(math.tau, turn) if abs(turn) > math.pi else turn


@kernel
def _measure(line: np.ndarray, along_m: np.ndarray) -> None:
    along_m[0] = total = 0.0
    for row in range(1, len(line)):
        total += math.sqrt((line[row, 0] - line[row - 1, 0]) ** 2 + (line[row, 1] - line[row - 1, 1]) ** 2)
        along_m[row] = total


@kernel
def _resample(line: np.ndarray, along_m: np.ndarray, points: np.ndarray, rows: np.ndarray) -> None:
    row, last_row, last = 0, len(line) - 1, len(points) - 1
    for metre in range(last + 1):
        while row < last_row and along_m[row + 1] <= metre:
            row += 1
        rows[metre] = row
        for axis in range(2):
            slope = (line[row + 1, axis] - line[row, axis]) / (along_m[row + 1] - along_m[row]) if row < last_row else 0
            points[metre, axis] = line[row, axis] + slope * (metre - along_m[row])
    for metre in range(last + 1):
        before, after = max(metre - 1, 0), min(metre + 1, last)
        points[metre, 2] = math.atan2(points[after, 1] - points[before, 1], points[after, 0] - points[before, 0])
