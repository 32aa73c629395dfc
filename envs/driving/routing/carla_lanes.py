"""The lane on which a CARLA server places a point, as `carla.Map.get_waypoint` finds it.

CARLA does not measure to a lane itself, but to chords that it cuts whenever the lane has turned by 1.8 degrees. The
lanes of a junction overlap exactly where they merge, and published routes have points there. Then only the rounding of
the chords' float32 ends decides between the lanes, so this module rounds where CARLA does.
"""

import bisect
import math
from collections.abc import Iterable

import numpy as np

from ..map.opendrive.geometry import Arc, Piece
from ..map.opendrive.roads import LaneKey, Road, RoadMap, Section

STEP_M = 1.0  # along the road's reference line, between the places where a chord may end
TURN_RAD = math.pi / 100
LONGEST_CHORD_M = 100
SHORT_OF_END_M = 1e-6  # where a lane's last chord ends
NUDGE_M = 1e-4  # a lane's direction is measured over this length
TIE_M = 1e-9


class CarlaLanes:
    def __init__(self, road_map: RoadMap) -> None:
        self._road_map = road_map
        self._chord_ends: dict[LaneKey, np.ndarray] = {}

    def nearest(self, point: np.ndarray, lanes: Iterable[LaneKey]) -> list[LaneKey]:
        """Return that of these lanes on which CARLA places a point (x, y, z), or several if they tie exactly."""
        point = point.astype(np.float32).astype(float)
        distances = {lane: self._distance_m(point, lane) for lane in dict.fromkeys(lanes)}
        limit_m = min(distances.values()) + TIE_M
        return [lane for lane, distance_m in distances.items() if distance_m <= limit_m]

    def _distance_m(self, point: np.ndarray, lane: LaneKey) -> float:
        if lane not in self._chord_ends:
            road = self._road_map.roads[lane.road]
            section = road.sections[lane.section]
            self._chord_ends[lane] = _rounded_centre(road, section, lane.lane, _cuts(road, section, lane.lane))
        ends = self._chord_ends[lane]
        chords, offsets = np.diff(ends, axis=0), point - ends[:-1]
        shares = np.clip((offsets * chords).sum(axis=1) / np.maximum((chords**2).sum(axis=1), 1e-18), 0, 1)
        return float(np.linalg.norm(offsets - shares[:, None] * chords, axis=1).min())


def _cuts(road: Road, section: Section, lane: int) -> np.ndarray:
    """Return the values of s at which the lane's chords start and end, in driving order."""
    length = max(section.end - section.start - SHORT_OF_END_M, 1e-9)
    along = np.append(np.arange(0, length, STEP_M), length)
    s = section.start + along if road.runs_along_s(lane) else section.end - along
    nudged = (np.clip(s + nudge, section.start, section.end) for nudge in (NUDGE_M, -NUDGE_M))
    directions = np.subtract(*(road.slices(section, each).centre(lane) for each in nudged))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
    cuts = [0]
    for step in range(1, len(s) - 1):
        has_turned = directions[step] @ directions[cuts[-1]] < math.cos(TURN_RAD)
        if has_turned or along[step] - along[cuts[-1]] > LONGEST_CHORD_M:
            cuts.append(step)
    return s[[*cuts, -1]]


def _rounded_centre(road: Road, section: Section, lane: int, s: np.ndarray) -> np.ndarray:
    """Return (n, 3) points of a lane's centre in CARLA's frame, with the rounding errors that CARLA makes."""
    slices, starts = road.slices(section, s), [piece.s for piece in road.pieces]
    offsets_m, centres_m = slices.borders[0][0], np.mean(slices.borders[lane], axis=0)
    points = []
    for at, offset_m, centre_m, z in zip(s, offsets_m, centres_m, slices.origins[:, 2]):
        position, heading = _rounded_pose(road.pieces[max(bisect.bisect(starts, at) - 1, 0)], at)
        angle = float(np.float32(heading))
        leftwards = np.array([-math.sin(angle), math.cos(angle)], np.float32)
        x, y = position + np.float32(offset_m) * leftwards + np.float32(centre_m - offset_m) * leftwards
        points.append((x, -y, np.float32(z)))
    return np.array(points, float)


def _rounded_pose(piece: Piece, s: float) -> tuple[np.ndarray, float]:
    """Return the float32 position and the heading of the reference line."""
    start = np.array([piece.x, piece.y], np.float32)
    x, y, heading = (float(values[0]) for values in piece.poses(np.array([s])))
    if isinstance(piece.curve, Arc) and piece.curve.curvature:  # reached by way of the arc's centre
        radii = np.array([(-math.sin(angle), math.cos(angle)) for angle in (piece.heading, heading)])
        inwards, outwards = (radii / piece.curve.curvature).astype(np.float32)
        return start + inwards - outwards, heading
    return start + np.array([x - piece.x, y - piece.y], np.float32), heading
