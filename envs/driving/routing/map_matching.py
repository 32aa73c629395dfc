"""Map matching: from a route file's sparse key points to a drivable route.

A point may lie where several lanes overlap, or mark a lane change where the planner makes none. So each point has
several candidate lanes, and the Viterbi algorithm picks the chain with the least length and displacement. Between
the points, the chain must pass over the roads that the leaderboard's own planner takes, detours included.
"""

import math
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from ..map.errors import TownError
from ..map.lanes import Lanes
from ..map.network import RoadNetwork
from ..map.opendrive.roads import LaneKey
from ..route import Route
from .carla_planner import CarlaPlanner
from .planner import route_between, shortest_costs

FARTHEST_M = 12.0  # one point in the leaderboard's files is 9.3 m from its lane; all others are within 1.4 m
ROUGH_M = 1.5
ON_LANE_M = 3.0
TIE_M = 1.0  # a lane up to this much farther than the nearest is an equally good match
NEIGHBOURS_M = 8.0  # lanes this much farther than the nearest, about two lanes over, are candidates too
DISPLACEMENT_COST = 15.0  # m of route for each m between a point and its lane
ALIGNED = 0.5  # two headings count as the same direction if their cosine is above this
MAX_ROUTE_KM = 200
SHORTEST_VIA_M = 10.0  # a shorter road may lie beside a key point, whose candidates need not pass over it


class _Candidate(NamedTuple):
    segment: int
    along_m: float
    distance_m: float
    beside_m: float  # that distance without the height: some published routes give z = 0 on an overpass


class PointError(TownError):
    """A route cannot be matched because of one of its key points."""

    def __init__(self, message: str, point: int) -> None:
        super().__init__(message)
        self.point = point


def match_route(key_points: np.ndarray, network: RoadNetwork, lanes: Lanes, town: int, carla: CarlaPlanner) -> Route:
    starts = lanes.segment_starts(town)
    layers, places = zip(*(_place(point, network, lanes, starts, carla) for point in key_points))
    distances = np.array([min(candidate.distance_m for candidate in layer) for layer in layers])
    are_off_lanes = [min(candidate.beside_m for candidate in layer) > ON_LANE_M for layer in layers]
    if distances.max() > FARTHEST_M or np.mean(are_off_lanes) > 0.25:
        worst = int(distances.argmax())
        raise PointError(
            f"its point {worst} is {distances[worst]:.1f} m from the nearest lane, so it is not a route of this town. "
            "Give the town that it was made for.",
            worst,
        )
    stops = [(0, layers[0])]  # each with the index of the key point that it is, or leads to
    for point, path in enumerate(carla.join(places), start=1):
        stops += [(point, layer) for layer in (*_vias(path, network, carla), layers[point])]
    costs = np.array([DISPLACEMENT_COST * candidate.distance_m for candidate in layers[0]])
    choices = []
    for (_, before), (point, after) in pairwise(stops):
        totals = costs[:, None] + np.array([_lengths(network, start, after) for start in before])
        choices.append(totals.argmin(axis=0))
        costs = totals.min(axis=0) + [DISPLACEMENT_COST * candidate.distance_m for candidate in after]
        if not costs.min() < MAX_ROUTE_KM * 1000:
            raise PointError(
                f"no lane leads from its point {point - 1} to the next within {MAX_ROUTE_KM} km of its start. "
                "Check their order and yaws, and the town.",
                point,
            )
    chosen = [int(costs.argmin())]
    for choice in reversed(choices):
        chosen.append(int(choice[chosen[-1]]))
    chain = [layer[index] for (_, layer), index in zip(stops, reversed(chosen))]
    return route_between(network, [stop.segment for stop in chain], chain[0].along_m, chain[-1].along_m)


def _place(
    point: np.ndarray, network: RoadNetwork, lanes: Lanes, starts: np.ndarray, carla: CarlaPlanner
) -> tuple[list[_Candidate], list[LaneKey]]:
    """Return a point's candidates, and the lanes among them on which CARLA places it.

    The leaderboard ignores yaws. We heed one only for a point that is too roughly placed to tell its lane.
    """
    layer = _candidates(np.append(point[:3], np.nan), lanes, starts)
    if min(candidate.beside_m for candidate in layer) > ROUGH_M:
        layer = _candidates(point, lanes, starts)
    near = (network.segments[candidate.segment].lane for candidate in layer)
    return layer, carla.lanes.nearest(point[:3], near)


def _vias(path: list[LaneKey], network: RoadNetwork, carla: CarlaPlanner) -> list[list[_Candidate]]:
    """Return candidates for each street between the two ends of a path: its middle, in any lane of that direction."""
    streets = [next(group) for _, group in groupby(path, key=lambda lane: (lane.road, lane.section))]
    layers = []
    for lane in streets[1:-1]:
        segments = [network.segments[index] for index in carla.segments[lane]]
        if segments[0].junction is None and sum(segment.length_m for segment in segments) >= SHORTEST_VIA_M:
            beside = [other for other in carla.segments if other[:2] == lane[:2] and other.lane * lane.lane > 0]
            layers.append([_Candidate(carla.segments[other][len(segments) // 2], 0.0, 0.0, 0.0) for other in beside])
    return layers


def _candidates(point: np.ndarray, lanes: Lanes, starts: np.ndarray) -> list[_Candidate]:
    town_nodes = lanes.position[starts[0] : starts[-1]]
    rough_m = np.maximum(np.abs(town_nodes[:, 0] - point[0]), np.abs(town_nodes[:, 1] - point[1]))
    nodes = starts[0] + np.flatnonzero(rough_m < rough_m.min() + FARTHEST_M + NEIGHBOURS_M)
    offsets, headings = point[:3] - lanes.position[nodes], lanes.heading[nodes]
    distances = np.linalg.norm(offsets * (1, 1, 0.5), axis=1)  # heights in route files are imprecise
    facing = headings @ (np.cos(point[3]), np.sin(point[3])) > ALIGNED
    if not (facing & (distances < FARTHEST_M)).any():  # the point has no yaw, or no lane nearby fits it
        facing = (headings @ headings[distances <= distances.min() + TIE_M].T).max(axis=1) > ALIGNED
    near = np.flatnonzero(facing & (distances < distances[facing].min() + NEIGHBOURS_M))
    candidates = {}
    for index in near[np.argsort(-distances[near])]:  # the nearest of each segment comes last
        node = nodes[index]
        segment = int(np.searchsorted(starts, node, side="right")) - 1
        ahead_m = float(np.clip(offsets[index, :2] @ headings[index], 0, lanes.step_m[node]))
        beside_m = float(np.linalg.norm(offsets[index, :2] - ahead_m * headings[index]))
        along_m = (node - starts[segment]) * lanes.step_m[node] + ahead_m
        candidates[segment] = _Candidate(segment, along_m, math.hypot(beside_m, offsets[index, 2] / 2), beside_m)
    return list(candidates.values())


def _lengths(network: RoadNetwork, start: _Candidate, ends: list[_Candidate]) -> list[float]:
    costs = shortest_costs(network, start.segment)
    lengths = [costs[end.segment] + end.along_m - start.along_m for end in ends]
    return [length if length > -TIE_M else np.inf for length in lengths]
