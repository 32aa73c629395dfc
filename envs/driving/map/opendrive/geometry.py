"""OpenDRIVE's curves: piecewise cubics, and the five kinds of reference line."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import polynomial

from ....common.compiling import compiled

Poses = tuple[np.ndarray, np.ndarray, np.ndarray]  # x, y (m) and heading (rad), one of each for every s

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)  # exact to a micrometre over several full turns
_TABLE_ROWS = 2048


@compiled
def _record_at(starts: np.ndarray, s: float) -> int:
    """Return the index of the last record that starts at or before s, or 0 if there is none."""
    return max(int(np.searchsorted(starts, s, side="right")) - 1, 0)


@compiled
def _evaluate(records: np.ndarray, s: np.ndarray) -> np.ndarray:
    values, starts = np.zeros(len(s)), records[:, 0]
    if records[:, 1:].any():
        for i in range(len(s)):
            start, a, b, c, d = records[_record_at(starts, s[i])]
            ds = s[i] - start
            values[i] = 0.0 if ds < -1e-3 else a + ds * (b + ds * (c + ds * d))
    return values


@compiled
def _runs(starts: np.ndarray, s: np.ndarray) -> list[tuple[int, int, int]]:
    """Return (record, first, end) for each run `s[first:end]` that lies in one record."""
    runs, first = [], 0
    for end in range(1, len(s) + 1):
        record = _record_at(starts, s[first])
        if end == len(s) or _record_at(starts, s[end]) != record:
            runs.append((record, first, end))
            first = end
    return runs


class Cubics:
    """A piecewise cubic of s, given by records of (start, a, b, c, d). It is zero before the first record."""

    def __init__(self, records: Sequence[Sequence[float]]) -> None:
        self.records = np.array(sorted(records, key=lambda record: record[0]), float).reshape(-1, 5)

    def __call__(self, s: np.ndarray) -> np.ndarray:
        return _evaluate(self.records, s)


@dataclass(frozen=True)
class Arc:
    """A circular arc, or with curvature 0 a straight line."""

    curvature: float

    def local(self, s: np.ndarray) -> Poses:
        turn = self.curvature * s
        if not self.curvature:
            return s, s * turn, turn
        chord = s * np.sinc(turn / (2 * np.pi))
        return chord * np.cos(turn / 2), chord * np.sin(turn / 2), turn


@dataclass(frozen=True)
class Spiral:
    """A clothoid: the curvature changes by `rate` for each metre."""

    curvature: float
    rate: float

    def local(self, s: np.ndarray) -> Poses:
        turns = self._turn(s[:, None] * (_NODES + 1) / 2)
        return s / 2 * (np.cos(turns) @ _WEIGHTS), s / 2 * (np.sin(turns) @ _WEIGHTS), self._turn(s)

    def _turn(self, s: np.ndarray) -> np.ndarray:
        return s * (self.curvature + self.rate * s / 2)


@dataclass(frozen=True)
class ParametricCubic:
    """Cubics u(p) and v(p), for p up to `p_end`, evaluated by arc length. A poly3 is the case u = p."""

    u: tuple[float, ...]
    v: tuple[float, ...]
    p_end: float
    length: float | None  # the s at which `p_end` is reached; a poly3 has no fixed end

    @cached_property
    def _table(self) -> tuple[np.ndarray, np.ndarray]:
        p = np.linspace(0, self.p_end, _TABLE_ROWS)
        steps = np.hypot(np.diff(polynomial.polyval(p, self.u)), np.diff(polynomial.polyval(p, self.v)))
        s = np.concatenate([[0], np.cumsum(steps)])
        return s, p

    @property
    def own_length(self) -> float:
        return float(self._table[0][-1])

    def local(self, s: np.ndarray) -> Poses:
        p = np.interp(s * self.own_length / self.length if self.length else s, *self._table)
        du, dv = (polynomial.polyval(p, polynomial.polyder(axis)) for axis in (self.u, self.v))
        return polynomial.polyval(p, self.u), polynomial.polyval(p, self.v), np.arctan2(dv, du)


@dataclass(frozen=True)
class Piece:
    """One <geometry> of a road: a curve that starts at `s` along the road, at this pose."""

    s: float
    x: float
    y: float
    heading: float
    curve: Arc | Spiral | ParametricCubic

    def poses(self, s: np.ndarray) -> Poses:
        u, v, turn = self.curve.local(s - self.s)
        cos, sin = np.cos(self.heading), np.sin(self.heading)
        return self.x + u * cos - v * sin, self.y + u * sin + v * cos, self.heading + turn


def reference_line(pieces: Sequence[Piece], s: np.ndarray) -> np.ndarray:
    """Return x, y and heading at each s, (3, len(s)). `pieces` must be sorted by their s."""
    poses = np.empty((3, len(s)))
    for piece, first, end in _runs(np.array([piece.s for piece in pieces]), s):
        poses[:, first:end] = pieces[piece].poses(s[first:end])
    return poses
