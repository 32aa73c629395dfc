"""What lies beside each lane node: the room on the carriageway, and the direction of the adjacent lanes."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ..map.lanes import Lanes
from ..map.network import NARROW_M
from ..map.opendrive.roads import LaneKey, Road
from ..map.surfaces import SurfaceKind, kind_of
from ..map.town_cache import cached_for_towns
from ..map.towns import Town

ROOM_LEFT, ROOM_RIGHT, LANE_LEFT, LANE_RIGHT = range(4)


@cached_for_towns
def build_lane_sides(towns: Sequence[Town], lanes: Lanes) -> np.ndarray:
    """Return (n_nodes, 4), with left and right as a driver sees them.

    The room is in metres, from the lane's centre to the first kerb or the road's edge. An adjacent driving lane that
    is wide enough for a car is 1 if it runs the same way, and -1 if it is oncoming; with none, the value is 0.
    """
    sides = np.zeros((len(lanes.position), 4))
    for index, town in enumerate(towns):
        starts, segments_of = lanes.segment_starts(index), defaultdict[LaneKey, list[int]](list)
        for segment, details in enumerate(town.network.segments):
            segments_of[details.lane].append(segment)
        for key, segments in segments_of.items():
            first, end = starts[segments[0]], starts[segments[-1] + 1]
            sides[first:end] = _sides_along(town.road_map.roads[key.road], key, end - first)
    return sides


def _sides_along(road: Road, key: LaneKey, n_nodes: int) -> np.ndarray:
    section, is_forwards = road.sections[key.section], road.runs_along_s(key.lane)
    shares = (np.arange(n_nodes) + 0.5) / n_nodes
    s = section.start + (section.end - section.start) * (shares if is_forwards else 1 - shares)
    sides = np.zeros((n_nodes, 4))
    for side, step in enumerate((1, -1) if is_forwards else (-1, 1)):  # lane ids rise to the left of the reference line
        own_m = np.maximum(section.lanes[key.lane].width(s), 0)
        room_m, is_open, is_adjacent = own_m / 2, np.ones(n_nodes, np.bool_), np.ones(n_nodes, np.bool_)
        for other in sorted(each for each in section.lanes if each and (each - key.lane) * step > 0)[::step]:
            lane = section.lanes[other]
            width_m = np.maximum(lane.width(s), 0)
            if kind_of(lane) is SurfaceKind.RAISED:
                is_open &= width_m < 0.05
            room_m = room_m + width_m * is_open
            is_wide = width_m >= NARROW_M
            if lane.is_driving:
                direction = 1 if road.runs_along_s(other) == is_forwards else -1
                sides[is_wide & is_open & is_adjacent, LANE_LEFT + side] = direction
            is_adjacent &= ~is_wide
        sides[:, ROOM_LEFT + side] = room_m
    return sides
