"""A town's parking lanes, on which a car does not count as outside its lanes."""

import numpy as np

from .network import TO_CARLA
from .opendrive.roads import RoadMap
from .surfaces import samples_of


def parking_points(road_map: RoadMap) -> np.ndarray:
    """Return (n, 4): x, y, z and the lane's width, closely spaced along the centre of every parking lane."""
    points = [np.empty((0, 4))]
    for road in road_map.roads.values():
        for section in road.sections:
            for lane in section.lanes.values():
                if lane.type == "parking" and lane.id != 0:
                    slices = road.slices(section, samples_of(section))
                    points.append(np.column_stack([slices.centre(lane.id) * TO_CARLA, slices.width(lane.id)]))
    return np.concatenate(points)
