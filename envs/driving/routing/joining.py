"""From a route's sparse key points to a drivable route.

A point may lie where several lanes overlap, or mark a lane change at a place where the planner makes none. So each
has several candidate lanes, and the route is the chain of them with the least length and displacement.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..map.lanes import Lanes
from ..map.network import RoadNetwork
from ..map.opendrive.document import TownError
from .planner import Route, route_between, shortest_costs

FARTHEST_M = 12.0  # one point of the leaderboard's own is 9.3 m from its lane; all others are within 1.4 m
ON_LANE_M = 3.0
TIE_M = 1.0  # lanes this much farther than the nearest may be the one that is meant
NEIGHBOURS_M = 8.0  # and so may those beside them, two lanes over
DISPLACEMENT_COST = 15.0  # m of route for each m between a point and its lane
ALIGNED = 0.5  # the cosine of headings that count as the same direction
MAX_ROUTE_KM = 200


class _Candidate(NamedTuple):
    stretch: int
    along_m: float
    distance_m: float


def join(key_points: np.ndarray, network: RoadNetwork, lanes: Lanes, town: int) -> Route:
    starts = lanes.stretch_starts(town)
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
    for place, (before, after) in enumerate(pairwise(layers)):
        totals = costs[:, None] + np.array([_lengths(network, start, after) for start in before])
        choices.append(totals.argmin(axis=0))
        costs = totals.min(axis=0) + [DISPLACEMENT_COST * candidate.distance_m for candidate in after]
        if not costs.min() < MAX_ROUTE_KM * 1000:
            raise TownError(
                f"no lane leads from its point {place} to the next within {MAX_ROUTE_KM} km of its start. "
                "Check their order and yaws, and the town."
            )
    chosen = [int(costs.argmin())]
    for choice in reversed(choices):
        chosen.append(int(choice[chosen[-1]]))
    chain = [layer[index] for layer, index in zip(layers, reversed(chosen))]
    return route_between(network, [stop.stretch for stop in chain], chain[0].along_m, chain[-1].along_m)


def _candidates(point: np.ndarray, lanes: Lanes, starts: np.ndarray) -> list[_Candidate]:
    mine = slice(starts[0], starts[-1])
    offsets, headings = point[:3] - lanes.position[mine], lanes.heading[mine]
    distances = np.linalg.norm(offsets * (1, 1, 0.5), axis=1)  # people are careless of heights
    facing = headings @ (np.cos(point[3]), np.sin(point[3])) > ALIGNED
    if not (facing & (distances < FARTHEST_M)).any():  # there is no yaw, or it is of no use
        facing = (headings @ headings[distances <= distances.min() + TIE_M].T).max(axis=1) > ALIGNED
    near = np.flatnonzero(facing & (distances < distances[facing].min() + NEIGHBOURS_M))
    candidates = {}
    for index in near[np.argsort(-distances[near])]:  # the nearest of each stretch comes last
        node = starts[0] + index
        stretch = int(np.searchsorted(starts, node, side="right")) - 1
        ahead_m = float(np.clip(offsets[index, :2] @ headings[index], 0, lanes.step_m[node]))
        distance_m = np.linalg.norm((offsets[index] - ahead_m * np.append(headings[index], 0)) * (1, 1, 0.5))
        candidates[stretch] = _Candidate(
            stretch, (node - starts[stretch]) * lanes.step_m[node] + ahead_m, float(distance_m)
        )
    return list(candidates.values())


def _lengths(network: RoadNetwork, start: _Candidate, ends: list[_Candidate]) -> list[float]:
    costs = shortest_costs(network, start.stretch)
    lengths = [costs[end.stretch] + end.along_m - start.along_m for end in ends]
    return [length if length > -TIE_M else np.inf for length in lengths]
