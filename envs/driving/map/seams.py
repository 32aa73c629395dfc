"""Closing the holes that a map's own geometry would leave in the ground."""

import numpy as np

from .network import LONGEST_GAP_M
from .opendrive.links import lane_successors
from .opendrive.roads import LaneKey, RoadMap

CRACK_M = 0.03  # a car never falls into a narrower gap


def seam_corners(road_map: RoadMap, outline_m: float) -> np.ndarray:
    """Return the (n, 4, 3) corners of a patch between each two linked lanes whose ends do not quite meet."""
    ends: dict[LaneKey, np.ndarray] = {}  # (entry or exit, the driver's left or right border, xyz)
    for road in road_map.roads.values():
        for index, section in enumerate(road.sections):
            slices = road.slices(section, np.array([section.start, section.end]))
            for lane in section.lanes.values():
                if lane.is_driving:
                    right, left = np.sort(slices.borders[lane.id], axis=0)
                    corners = np.stack([slices.points(left + outline_m), slices.points(right - outline_m)], axis=1)
                    step = 1 if road.runs_along_s(lane.id) else -1
                    ends[LaneKey(road.id, index, lane.id)] = corners[::step, ::step]
    links = [(ends[lane][1], ends[after][0]) for lane, onward in lane_successors(road_map).items() for after in onward]
    exits, entries = np.array(links).reshape(-1, 2, 2, 3).transpose(1, 0, 2, 3)
    across, gaps = exits[:, :1] - exits[:, 1:], entries - exits
    ahead_m = (gaps[..., 0] * across[..., 1] - gaps[..., 1] * across[..., 0]) / np.linalg.norm(across, axis=2)
    is_open = (ahead_m.max(axis=1) > CRACK_M) & (np.linalg.norm(gaps.mean(axis=1), axis=1) <= LONGEST_GAP_M)
    return np.concatenate([exits, entries[:, ::-1]], axis=1)[is_open]


def make_convex(corners: np.ndarray) -> None:
    """Replace each twisted or dented quadrilateral of (n, 4, 2) by its convex hull, in place.

    The two ends of a shape cross where a lane reaches past the centre of its bend, and only convex shapes can be tested
    for the points that they hold.
    """
    turns = _turns(corners)
    twisted = np.flatnonzero((turns.min(axis=1) < -1e-9) & (turns.max(axis=1) > 1e-9))
    offsets = corners[twisted] - corners[twisted].mean(axis=1, keepdims=True)
    order = np.argsort(np.arctan2(offsets[..., 1], offsets[..., 0]), axis=1)
    hulls = np.take_along_axis(corners[twisted], order[..., None], axis=1)
    corners[twisted] = np.where(_turns(hulls)[..., None] < 0, np.roll(hulls, 1, axis=1), hulls)


def _turns(corners: np.ndarray) -> np.ndarray:
    """Return the cross product of the sides that meet at each corner, (n, 4)."""
    arriving, leaving = corners - np.roll(corners, 1, axis=1), np.roll(corners, -1, axis=1) - corners
    return arriving[..., 0] * leaving[..., 1] - arriving[..., 1] * leaving[..., 0]
