"""Whether the ego car is outside its route's lanes: going the wrong way, or beside every driving and parking lane."""

from functools import cached_property

import numpy as np

from ..map.lanes import LanePosition
from ..map.network import TO_CARLA
from ..map.surfaces import samples_of
from ..map.towns import Town
from ..world import World


class OutsideLanes:
    def __init__(self, world: World, margin_m: float) -> None:
        self.world, self.margin_m = world, margin_m

    def __call__(self, lane: LanePosition) -> np.ndarray:
        """Return a flag for each car. `lane` is its position relative to the nearest driving lane."""
        is_beside = lane.offset_m > lane.width_m / 2 + self.margin_m
        state = self.world.state
        for index in np.flatnonzero(is_beside):
            parking = self._parking[state.town[index]]
            distances_m = np.linalg.norm(parking[:, :3] - state.position[index], axis=1)
            is_beside[index] = (distances_m > parking[:, 3] / 2 + self.margin_m).all()
        return lane.is_wrong_way | is_beside

    @cached_property
    def _parking(self) -> list[np.ndarray]:
        return [_parking_points(town) for town in self.world.towns]


def _parking_points(town: Town) -> np.ndarray:
    """Return (n, 4): x, y, z and the lane's width, closely spaced along the centre of every parking lane."""
    points = [np.empty((0, 4))]
    for road in town.road_map.roads.values():
        for section in road.sections:
            for lane in section.lanes.values():
                if lane.type == "parking" and lane.id != 0:
                    slices = road.slices(section, samples_of(section))
                    points.append(np.column_stack([slices.centre(lane.id) * TO_CARLA, slices.width(lane.id)]))
    return np.concatenate(points)
