"""Route planning: shortest paths over a road network, lane changes included, and random routes chained from them."""

import heapq
import math
from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled
from ..map.errors import TownError
from ..map.network import FAR_M, MANY_JUNCTIONS, RoadNetwork, Segment, distances_along
from ..map.turns import first_miss
from ..route import Command, Route

LEG_M = (60.0, 400.0)  # a random route chains shortest paths to goals this far away
ATTEMPTS = 200
SPARE_LEGS = 30  # beyond those that a route needs; after them, it is taken to be going round in circles
SHORTEST_ROUTE_M = 2.0
STRAIGHT_RAD = math.radians(35)  # a path through a junction that turns less than this gets the command STRAIGHT


class _Leg(NamedTuple):
    """One shortest path of a random route, with the totals from the route's start to the leg's goal."""

    edges: list[int]
    goal: int
    total_m: float
    total_junctions: int


def shortest_costs(network: RoadNetwork, start: int) -> np.ndarray:
    """Return the cost, in m, from the start of one segment to the start of every segment."""
    return _search(network, start)[0]


def route_between(network: RoadNetwork, stops: Sequence[int], start_m: float, end_m: float) -> Route:
    """Return the shortest route over these segments, from `start_m` along the first to `end_m` along the last."""
    edges = []
    for start, goal in pairwise(stops):
        edges += _edges_to(network, _search(network, start)[1], goal)
    last = network.segments[stops[-1]]
    pieces, n_junctions = _pieces(network, edges)
    line = np.concatenate([*pieces, last.points])
    along = distances_along(line)
    commands = _commands(network, [*_segment_pairs(network, edges), (stops[-1], stops[-1])])
    end_m += along[-len(last.points)]
    if end_m - start_m < SHORTEST_ROUTE_M:
        raise TownError(f"it is shorter than {SHORTEST_ROUTE_M:g} m. Move its points apart.")
    kept = np.concatenate([[start_m], along[(along > start_m) & (along < end_m)], [end_m]])
    line = np.column_stack([np.interp(kept, along, values) for values in line.T])
    points = _resample(line)
    return Route(points, float(line[0, 2]), n_junctions, stops[-1], _each_metre(commands, along - start_m, len(points)))


def random_route(network: RoadNetwork, rng: np.random.Generator, min_length_m: float, min_junctions: int) -> Route:
    starts = np.flatnonzero(network.can_stop & _can_reach(network, slice(None), min_length_m, min_junctions))
    for _ in range(ATTEMPTS if len(starts) else 0):
        route = onward_route(network, int(rng.choice(starts)), rng, min_length_m, min_junctions)
        if route is not None:
            return route
    longest_m, most = (reach[network.can_stop].max(initial=0) for reach in (network.reach_m, network.reach_junctions))
    limits = [f"is longer than {longest_m:.0f} m"] if longest_m < min_length_m else []
    if most < min_junctions:
        limits.append(f"crosses more than {most:.0f}" if most else "crosses any")
    junctions = "1 junction" if min_junctions == 1 else f"{min_junctions} junctions"
    cause = f": none {' or '.join(limits)}" if limits else ""
    raise TownError(
        f"it has no route of {min_length_m:g} m that crosses {junctions}, on lanes that the car can drive{cause}. "
        "Lower env.route_length or env.route_junctions, or give a larger town."
    )


def onward_route(
    network: RoadNetwork, start: int, rng: np.random.Generator, min_length_m: float, min_junctions: int
) -> Route | None:
    """Return a random route that starts at this segment, or None if it finds none that the car can drive."""
    legs: list[_Leg] = [_Leg([], start, 0.0, 0)]
    for _ in range(SPARE_LEGS + int(min_length_m / LEG_M[0]) + 5 * min_junctions):
        leg = _next_leg(network, legs[-1], rng, min_length_m, min_junctions)
        if leg is None:
            break
        legs.append(leg)
        if leg.total_m >= min_length_m and leg.total_junctions >= min_junctions:
            route = _route(network, [edge for leg in legs for edge in leg.edges])
            if (miss_m := first_miss(route.points)) >= 0:  # turns that are possible one by one, but not in a row
                legs = legs[:1] + [leg for leg in legs[1:-1] if leg.total_m < miss_m]
            elif len(route.points) > min_length_m:
                return route
    return None


def _next_leg(
    network: RoadNetwork, last: _Leg, rng: np.random.Generator, min_length_m: float, min_junctions: int
) -> _Leg | None:
    """Return the shortest path to a random goal from which the route can still be finished, or None."""
    costs, arrivals = _search(network, last.goal, LEG_M[1])
    reached, is_far = network.can_stop & (arrivals >= 0), costs >= LEG_M[0]
    for goals in (np.flatnonzero(reached & is_far), np.flatnonzero(reached & ~is_far)):
        while len(goals):
            goal = int(rng.choice(goals))
            edges = _edges_to(network, arrivals, goal)
            segments = [network.segments[via] for via in network.vias[edges]]
            total_m = last.total_m + sum(segment.length_m for segment in segments)
            total_junctions = last.total_junctions + _count_junctions(segments)
            if _can_reach(network, goal, min_length_m - total_m, min_junctions - total_junctions):
                return _Leg(edges, goal, total_m, total_junctions)
            goals = goals[goals != goal]
    return None


def _can_reach(network: RoadNetwork, segments: int | slice, length_m: float, n_junctions: int) -> np.ndarray:
    is_long_enough = network.reach_m[segments] >= min(length_m, FAR_M)
    return is_long_enough & (network.reach_junctions[segments] >= min(n_junctions, MANY_JUNCTIONS))


def _count_junctions(segments: Iterable[Segment]) -> int:
    return sum(junction is not None for junction, _ in groupby(segment.junction for segment in segments))


def _search(network: RoadNetwork, start: int, limit_m: float = math.inf) -> tuple[np.ndarray, np.ndarray]:
    """Return the cost of each segment within the limit, and the edge by which it is reached (-1 for none)."""
    return _dijkstra(network.first_edge, network.targets, network.costs_m, start, limit_m)


@compiled
def _dijkstra(
    first_edge: np.ndarray, targets: np.ndarray, edge_costs: np.ndarray, start: int, limit: float
) -> tuple[np.ndarray, np.ndarray]:
    costs = np.full(len(first_edge) - 1, np.inf)
    arrivals = np.full(len(first_edge) - 1, -1)
    costs[start] = 0.0
    frontier = [(0.0, start)]
    while frontier:
        cost, segment = heapq.heappop(frontier)
        if cost > costs[segment]:
            continue
        for edge in range(first_edge[segment], first_edge[segment + 1]):
            total, target = cost + edge_costs[edge], targets[edge]
            if total < costs[target] and total <= limit:
                costs[target], arrivals[target] = total, edge
                heapq.heappush(frontier, (total, target))
    return costs, arrivals


def _edges_to(network: RoadNetwork, arrivals: np.ndarray, segment: int) -> list[int]:
    edges = []
    while (edge := int(arrivals[segment])) >= 0:
        edges.append(edge)
        segment = network.sources[edge]
    return edges[::-1]


def _route(network: RoadNetwork, edges: Sequence[int]) -> Route:
    pieces, n_junctions = _pieces(network, edges)
    line = np.concatenate(pieces)
    points = _resample(line)
    commands = _each_metre(_commands(network, _segment_pairs(network, edges)), distances_along(line), len(points))
    return Route(points, float(line[0, 2]), n_junctions, int(network.targets[edges[-1]]), commands)


def _segment_pairs(network: RoadNetwork, edges: Sequence[int]) -> list[tuple[int, int]]:
    """Return the source and the via segment of each edge."""
    return [(network.sources[edge], network.vias[edge]) for edge in edges]


def _commands(network: RoadNetwork, segment_pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    """Return the command at each point of these (source, via) segments."""
    commands: list[Command] = []
    pairs = ((network.segments[source], network.segments[via]) for source, via in segment_pairs)
    for junction, group in groupby(pairs, key=lambda pair: pair[1].junction):
        run = list(group)
        if junction is not None:
            turn = _turn(run[0][0].points[:2], run[-1][0].points[-2:])
            command = Command.STRAIGHT if abs(turn) < STRAIGHT_RAD else Command.RIGHT if turn > 0 else Command.LEFT
            commands += [command] * sum(len(source.points) for source, _ in run)
            continue
        for source, via in run:
            command = Command.FOLLOW
            if via is not source:
                is_right = _turn(source.points[-2:], np.array([source.points[-1], via.points[-1]])) > 0
                command = Command.CHANGE_RIGHT if is_right else Command.CHANGE_LEFT
            commands += [command] * len(source.points)
    return np.array(commands)


def _turn(before: np.ndarray, after: np.ndarray) -> float:
    """Return the angle to the right, in rad, from the direction of one pair of points to that of another."""
    first, second = (math.atan2(end[1] - start[1], end[0] - start[0]) for start, end in (before, after))
    return math.remainder(second - first, math.tau)


def _each_metre(values: np.ndarray, along_m: np.ndarray, count: int) -> np.ndarray:
    return values[np.searchsorted(along_m, np.arange(count), side="right") - 1]


def _pieces(network: RoadNetwork, edges: Sequence[int]) -> tuple[list[np.ndarray], int]:
    """Return the points of each edge, and the number of junctions that the edges cross."""
    pieces = []
    for edge in edges:
        source, via = network.segments[network.sources[edge]], network.segments[network.vias[edge]]
        points = source.points
        if via is not source:
            along = np.linspace(0, 1, len(points))[:, None]
            points = points + (via.points - points) * along**2 * (3 - 2 * along)
        pieces.append(points)
    return pieces, _count_junctions(network.segments[network.vias[edge]] for edge in edges)


def _resample(line: np.ndarray) -> np.ndarray:
    along = distances_along(line)
    metres = np.arange(max(int(along[-1]), 1) + 1)
    x, y = np.interp(metres, along, line[:, 0]), np.interp(metres, along, line[:, 1])
    return np.column_stack([x, y, np.arctan2(np.gradient(y), np.gradient(x))])
