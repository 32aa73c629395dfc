"""The data model of an OpenDRIVE file: roads, lanes, junctions and signals."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....common.compiling import compiled
from .geometry import Cubics, Piece, reference_line

DRIVING_TYPES = frozenset({"driving", "entry", "exit", "onramp", "offramp", "connectingramp"})


class LaneKey(NamedTuple):
    road: str
    section: int
    lane: int


class Mark(NamedTuple):
    """The paint on a lane's outer border, from `s` along the road until the next mark."""

    s: float
    type: str
    colour: str
    lane_change: str  # both, none, or towards which lane ids it may be crossed: increase, decrease


@dataclass(frozen=True)
class Lane:
    id: int  # positive to the left of the reference line; 0 is the centre, which has marks and no width
    type: str
    width: Cubics
    marks: list[Mark]
    predecessors: list[int]
    successors: list[int]

    @property
    def is_driving(self) -> bool:
        return self.id != 0 and self.type in DRIVING_TYPES

    def mark_spans(self, start: float, end: float) -> list[tuple[float, float, Mark]]:
        """Return (start s, end s, mark) for each mark between two values of s, clipped to that range."""
        ends = [mark.s for mark in self.marks[1:]] + [end]
        spans = [(max(mark.s, start), min(until, end), mark) for mark, until in zip(self.marks, ends)]
        return [span for span in spans if span[1] - span[0] > 1e-6]


@dataclass(frozen=True)
class Section:
    start: float
    end: float
    lanes: dict[int, Lane]


class Link(NamedTuple):
    """What one end of a road touches: a junction, or the start or end of another road."""

    is_junction: bool
    id: str
    at_end: bool


class Connection(NamedTuple):
    junction: str
    incoming: str
    connecting: str
    at_end: bool  # which end of the connecting road the incoming one touches
    lanes: list[tuple[int, int]]


class Signal(NamedTuple):
    """A traffic light or a stop sign, as it applies to one lane."""

    id: str
    is_light: bool
    phase: tuple[float, str] | None  # the sequence number and id of its controller, if it has one
    lane: LaneKey
    share: float  # its position as a fraction of the lane's length, in driving order
    is_painted: bool = False  # a stop sign that is only the word on the road


class IgnoredSignal(NamedTuple):
    road: str
    reason: str  # follows the word "signals", as in "of type '7'"


class SpeedSign(NamedTuple):
    """A place in one lane from which a speed limit holds."""

    lane: LaneKey
    share: float  # its position as a fraction of the lane's length, in driving order
    limit_mps: float


@compiled
def _moved(points: np.ndarray, directions: np.ndarray, metres: np.ndarray) -> np.ndarray:
    """Return points + metres * directions. Compiled, since NumPy is slow to broadcast over rows of three."""
    moved = np.empty((len(points), 3))
    for i in range(len(points)):
        for axis in range(3):
            moved[i, axis] = points[i, axis] + metres[i] * directions[i, axis]
    return moved


class Slices(NamedTuple):
    """Cross-sections of a lane section at several values of s."""

    origins: np.ndarray  # (n, 3) points of the reference line
    leftwards: np.ndarray  # (n, 3) unit vectors
    borders: dict[int, tuple[np.ndarray, np.ndarray]]  # lane id: metres leftwards of its inner and outer border

    def points(self, leftwards_m: np.ndarray) -> np.ndarray:
        return _moved(self.origins, self.leftwards, leftwards_m)

    def centre(self, lane: int) -> np.ndarray:
        inner, outer = self.borders[lane]
        return self.points((inner + outer) / 2)

    def width(self, lane: int) -> np.ndarray:
        inner, outer = self.borders[lane]
        return np.abs(outer - inner)


@dataclass(frozen=True)
class Road:
    id: str
    junction: str | None
    left_hand_traffic: bool
    predecessor: Link | None
    successor: Link | None
    pieces: list[Piece]
    elevation: Cubics
    lane_offset: Cubics
    sections: list[Section]
    line: int  # of the file

    def runs_along_s(self, lane: int) -> bool:
        return (lane < 0) != self.left_hand_traffic

    def slices(self, section: Section, s: np.ndarray) -> Slices:
        # The records that start exactly at the section's end belong to the next section.
        inside = np.minimum(s, max(section.end - 1e-7, section.start))
        x, y, heading = reference_line(self.pieces, inside)
        offset = self.lane_offset(inside)
        borders = {0: (offset, offset)}
        for side in (1, -1):
            inner = offset
            for lane_id in sorted((lane for lane in section.lanes if lane * side > 0), key=abs):
                outer = inner + side * np.maximum(section.lanes[lane_id].width(inside), 0)
                borders[lane_id], inner = (inner, outer), outer
        leftwards = np.column_stack([-np.sin(heading), np.cos(heading), np.zeros(len(s))])
        return Slices(np.column_stack([x, y, self.elevation(inside)]), leftwards, borders)


@dataclass(frozen=True)
class RoadMap:
    roads: dict[str, Road]
    connections: list[Connection]
    signals: list[Signal]
    ignored_signals: list[IgnoredSignal]
    speed_signs: list[SpeedSign]
    speed_fault: str  # why the speed limits cannot be read, if so; the map still serves where they are not used
