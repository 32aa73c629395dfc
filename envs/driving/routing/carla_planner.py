"""The lanes over which the leaderboard joins a route's key points, with CARLA's `GlobalRoutePlanner`.

That planner places each point on a lane with no regard to the route, and then takes the shortest path to that lane's
start. Where a junction's lanes merge, it may pick one that comes from another street, and so go round the block.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from ..map.opendrive.roads import LaneKey
from ..map.towns import Town
from .carla_lanes import CarlaLanes

CHANGE_COST_M = 1e-3  # CARLA's lane changes are free; this only breaks ties
NO_PATH_COST_M = 1e9


class CarlaPlanner:
    """Plans on one town's graph of whole lanes, each a lane of one lane section."""

    def __init__(self, town: Town) -> None:
        self._road_map, network = town.road_map, town.network
        self.lanes = CarlaLanes(town.road_map)
        self.segments: dict[LaneKey, list[int]] = defaultdict(list)  # of each lane, in driving order
        for index, segment in enumerate(network.segments):
            self.segments[segment.lane].append(index)
        self._onward: dict[LaneKey, list[tuple[LaneKey, float]]] = {}  # the lanes that each leads to, and the cost
        for lane, segments in self.segments.items():
            length_m = sum(network.segments[index].length_m for index in segments)
            self._onward[lane] = [(network.segments[after].lane, length_m) for after in network.following(segments[-1])]
            self._onward[lane] += [(other, CHANGE_COST_M) for other in self._lane_changes(lane)]
        # CARLA's graph has one node for all lanes that start at the same whole metres, so a path may leave by any.
        starts = {lane: tuple(network.segments[at[0]].points[0].round()) for lane, at in self.segments.items()}
        nodes = defaultdict(list)
        for lane, start in starts.items():
            nodes[start].append(lane)
        self._forks = {lane: nodes[start] for lane, start in starts.items()}

    def join(self, places: Sequence[Sequence[LaneKey]]) -> list[list[LaneKey]]:
        """Return the lanes from each point to the next, both ends included; none where no path leads there.

        :param places: the nearest lanes of each point. Of several, the one that makes the route shortest is taken.
        """
        best: dict[LaneKey, tuple[float, list[list[LaneKey]]]] = {lane: (0.0, []) for lane in places[0]}
        for starts, goals in pairwise(places):
            paths = {(start, goal): self._shortest_path(start, goal) for start in starts for goal in goals}
            best = {
                goal: min(
                    (cost_m + paths[start, goal][0], [*legs, paths[start, goal][1]])
                    for start, (cost_m, legs) in best.items()
                )
                for goal in goals
            }
        return min(best.values())[1]

    def _shortest_path(self, start: LaneKey, goal: LaneKey) -> tuple[float, list[LaneKey]]:
        frontier, before = sorted((0.0, fork, fork) for fork in self._forks[start]), {}
        while frontier:
            cost_m, lane, source = heapq.heappop(frontier)
            if lane in before:
                continue
            before[lane] = source
            if lane == goal:
                path = [goal]
                while path[-1] != before[path[-1]]:
                    path.append(before[path[-1]])
                return cost_m, path[::-1]
            for after, step_m in self._onward[lane]:
                heapq.heappush(frontier, (cost_m + step_m, after, lane))
        return NO_PATH_COST_M, []

    def _lane_changes(self, lane: LaneKey) -> list[LaneKey]:
        """Return the neighbouring lanes whose border may be crossed somewhere, however short that place is."""
        road = self._road_map.roads[lane.road]
        section, changes = road.sections[lane.section], []
        for other, direction in ((lane.lane + 1, "increase"), (lane.lane - 1, "decrease")):
            if road.junction is None and lane._replace(lane=other) in self.segments:
                marks = section.lanes[min(lane.lane, other, key=abs)].marks
                if not marks or any(mark.lane_change in ("both", direction) for mark in marks):
                    changes.append(lane._replace(lane=other))
        return changes
