"""Route planning: shortest paths over a road network, lane changes included, and random routes chained from them."""

import heapq
import math
from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np

from ...common.compiling import compiled
from ..map.errors import TownError
from ..map.network import NARROW_M, RoadNetwork, distances_along
from ..route import Command, Route

LEG_M = (60.0, 400.0)  # a random route chains shortest paths to goals this far away
ATTEMPTS = 200
MAX_LEGS = 2000
SHORTEST_ROUTE_M = 2.0
STRAIGHT_RAD = math.radians(35)  # a path through a junction that turns less than this gets the command STRAIGHT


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
    starts = np.flatnonzero(network.can_stop)
    for _ in range(ATTEMPTS if len(starts) else 0):
        route = onward_route(network, int(rng.choice(starts)), rng, min_length_m, min_junctions)
        if route is not None:
            return route
    raise TownError(
        f"it has no route of {min_length_m:g} m that crosses {min_junctions} junctions, on lanes of {NARROW_M} m "
        "or more. Lower env.route_length or env.route_junctions, or give a larger town."
    )


def onward_route(
    network: RoadNetwork, start: int, rng: np.random.Generator, min_length_m: float, min_junctions: int
) -> Route | None:
    """Return a random route that starts at this segment, or None if it meets a dead end too soon."""
    edges: list[int] = []
    for legs in range(MAX_LEGS):
        costs, arrivals = _search(network, start, LEG_M[1])
        reached = network.can_stop & (arrivals >= 0)
        goals = np.flatnonzero(reached & (costs >= LEG_M[0]))
        if not len(goals):
            goals = np.flatnonzero(reached)
        if not len(goals):
            break
        start = int(rng.choice(goals))
        edges += _edges_to(network, arrivals, start)
        if sum(network.segments[via].length_m for via in network.vias[edges]) >= min_length_m:
            route = _route(network, edges)
            if len(route.points) > min_length_m and route.n_junctions >= min_junctions:
                return route
            if legs > 20 + min_length_m / LEG_M[0] + 5 * min_junctions:  # the route is circling a loop with no junction
                break
    return None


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
    pieces, junctions = [], []
    for edge in edges:
        source, via = network.segments[network.sources[edge]], network.segments[network.vias[edge]]
        points = source.points
        if via is not source:
            along = np.linspace(0, 1, len(points))[:, None]
            points = points + (via.points - points) * along**2 * (3 - 2 * along)
        pieces.append(points)
        junctions.append(via.junction)
    return pieces, sum(junction is not None for junction, _ in groupby(junctions))


def _resample(line: np.ndarray) -> np.ndarray:
    along = distances_along(line)
    metres = np.arange(max(int(along[-1]), 1) + 1)
    x, y = np.interp(metres, along, line[:, 0]), np.interp(metres, along, line[:, 1])
    return np.column_stack([x, y, np.arctan2(np.gradient(y), np.gradient(x))])
