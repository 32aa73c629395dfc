"""Map matching: from a route file's sparse key points to a drivable route.

A point may lie where several lanes overlap, or mark a lane change where the planner makes none. So each point has
several candidate lanes, and the Viterbi algorithm picks the chain with the least length and displacement.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..map.errors import TownError
from ..map.lanes import Lanes
from ..map.network import RoadNetwork
from ..route import Route
from .planner import route_between, shortest_costs

FARTHEST_M = 12.0  # one point in the leaderboard's files is 9.3 m from its lane; all others are within 1.4 m
ON_LANE_M = 3.0
TIE_M = 1.0  # a lane up to this much farther than the nearest is an equally good match
NEIGHBOURS_M = 8.0  # lanes this much farther than the nearest, about two lanes over, are candidates too
DISPLACEMENT_COST = 15.0  # m of route for each m between a point and its lane
ALIGNED = 0.5  # two headings count as the same direction if their cosine is above this
MAX_ROUTE_KM = 200


class _Candidate(NamedTuple):
    segment: int
    along_m: float
    distance_m: float


def match_route(key_points: np.ndarray, network: RoadNetwork, lanes: Lanes, town: int) -> Route:
    starts = lanes.segment_starts(town)
    layers = [_candidates(point, lanes, starts) for point in key_points]
    distances = np.array([min(candidate.distance_m for candidate in layer) for layer in layers])
    if distances.max() > FARTHEST_M or np.mean(distances > ON_LANE_M) > 0.25:
        worst = int(distances.argmax())
        raise TownError(
            f"its point {worst} is {distances[worst]:.1f} m from the nearest lane, so it is not a route of this town. "
            "Give the town that it was made for."
        )
    costs = np.array([DISPLACEMENT_COST * candidate.distance_m for candidate in layers[0]])
    choices = []
    for point, (before, after) in enumerate(pairwise(layers)):
        totals = costs[:, None] + np.array([_lengths(network, start, after) for start in before])
        choices.append(totals.argmin(axis=0))
        costs = totals.min(axis=0) + [DISPLACEMENT_COST * candidate.distance_m for candidate in after]
        if not costs.min() < MAX_ROUTE_KM * 1000:
            raise TownError(
                f"no lane leads from its point {point} to the next within {MAX_ROUTE_KM} km of its start. "
                "Check their order and yaws, and the town."
            )
    chosen = [int(costs.argmin())]
    for choice in reversed(choices):
        chosen.append(int(choice[chosen[-1]]))
    chain = [layer[index] for layer, index in zip(layers, reversed(chosen))]
    return route_between(network, [stop.segment for stop in chain], chain[0].along_m, chain[-1].along_m)


def _candidates(point: np.ndarray, lanes: Lanes, starts: np.ndarray) -> list[_Candidate]:
    town_nodes = slice(starts[0], starts[-1])
    offsets, headings = point[:3] - lanes.position[town_nodes], lanes.heading[town_nodes]
    distances = np.linalg.norm(offsets * (1, 1, 0.5), axis=1)  # heights in route files are imprecise
    facing = headings @ (np.cos(point[3]), np.sin(point[3])) > ALIGNED
    if not (facing & (distances < FARTHEST_M)).any():  # the point has no yaw, or no lane nearby fits it
        facing = (headings @ headings[distances <= distances.min() + TIE_M].T).max(axis=1) > ALIGNED
    near = np.flatnonzero(facing & (distances < distances[facing].min() + NEIGHBOURS_M))
    candidates = {}
    for index in near[np.argsort(-distances[near])]:  # the nearest of each segment comes last
        node = starts[0] + index
        segment = int(np.searchsorted(starts, node, side="right")) - 1
        ahead_m = float(np.clip(offsets[index, :2] @ headings[index], 0, lanes.step_m[node]))
        distance_m = np.linalg.norm((offsets[index] - ahead_m * np.append(headings[index], 0)) * (1, 1, 0.5))
        along_m = (node - starts[segment]) * lanes.step_m[node] + ahead_m
        candidates[segment] = _Candidate(segment, along_m, float(distance_m))
    return list(candidates.values())


def _lengths(network: RoadNetwork, start: _Candidate, ends: list[_Candidate]) -> list[float]:
    costs = shortest_costs(network, start.segment)
    lengths = [costs[end.segment] + end.along_m - start.along_m for end in ends]
    return [length if length > -TIE_M else np.inf for length in lengths]
