"""Town-wide traffic: a fixed number of vehicles and walkers, which are spawned all over the town."""

from typing import Any, NamedTuple

import numpy as np

from ....common.compiling import inlined, kernel
from ...actors import Actors
from ...map.errors import TownError, error_prefix
from ...settings import DrivingSettings, min_count, sample_count
from ...world import CLEAR_OF_CAR_M, World
from .dice import integer, uniform
from .motion import move_traffic
from .state import TrafficState, clear_traffic
from .vehicles import FIRM_BRAKE_MPS2, GIVE_UP_STEPS, QUEUE_PLACE_M, draw_vehicle, place_vehicle
from .walkers import spawn_walker

OUT_OF_SIGHT_M = 45.0
WALKER_TRIES = 50  # to find a place that is clear of the ego car


class SpawnPoints(NamedTuple):
    """Lane nodes that are clear of each other and of junctions. Town t has nodes[first[t]:first[t + 1]]."""

    first: np.ndarray
    nodes: np.ndarray


class TownWide:
    def __init__(self, world: World, settings: DrivingSettings, state: TrafficState) -> None:
        self.settings, self.state = settings, state
        points = [_find_spawn_points(world, town) for town in range(len(world.towns))]
        self.points = SpawnPoints(np.cumsum([0, *map(len, points)]), np.concatenate(points))
        # On fuller streets, queues close into rings that never move.
        self._capacities = [len(nodes) * 3 // 4 for nodes in points]
        for town, capacity in zip(world.towns, self._capacities):
            with error_prefix(f"Town {town.name}:"):
                if min_count(settings.vehicles) > capacity:
                    raise TownError(f"it has room for {capacity} vehicles. Lower env.vehicles, or give a larger town.")
        self.parts: dict[str, Any] = {}  # no state of its own to save

    def populate(self, index: int, rng: np.random.Generator) -> None:
        n_vehicles = min(sample_count(self.settings.vehicles, rng), self._capacities[self.state.towns[index]])
        _populate(index, self.state, self.points, n_vehicles, sample_count(self.settings.walkers, rng))

    def advance(self, envs: np.ndarray) -> None:
        advance_town_wide(envs, self.state, self.points)


def _find_spawn_points(world: World, town: int) -> np.ndarray:
    lanes, starts = world.lanes, world.lanes.segment_starts(town)
    points: list[int] = []
    for index in np.flatnonzero(world.towns[town].network.can_stop):
        apart = int(np.ceil(QUEUE_PLACE_M / lanes.step_m[starts[index]]))
        points += range(starts[index] + apart // 2, starts[index + 1] - apart // 2, apart)
    return np.array(points, np.int64)


@inlined
def _is_clear(actors: Actors, i: int, slot: int, positions: np.ndarray, node: int, clear_m: float) -> bool:
    squared = 0.0
    for axis in range(3):
        squared += (positions[node, axis] - actors.position[i, slot, axis]) ** 2
    return squared > clear_m**2


@kernel
def _populate(i: int, state: TrafficState, points: SpawnPoints, n_vehicles: int, n_walkers: int) -> None:
    actors, lanes, sidewalks, seeds, town = state.actors, state.lanes, state.sidewalks, state.seeds, state.towns[i]
    clear_traffic(state, i)
    nodes, n_left, v = points.nodes[points.first[town] : points.first[town + 1]], 0, 0
    for node in nodes:
        n_left += _is_clear(actors, i, 0, lanes.position, node, CLEAR_OF_CAR_M)
    for node in nodes:  # selection sampling, which makes every set of places equally likely
        if _is_clear(actors, i, 0, lanes.position, node, CLEAR_OF_CAR_M):
            if uniform(seeds, i, 0.0, float(n_left)) < n_vehicles - v:
                draw_vehicle(state.fleet, actors, seeds, i, v, state.cruise_mps)
                place_vehicle(state.fleet, actors, lanes, i, v, node)
                v += 1
            n_left -= 1
    for w in range(n_walkers):
        for _ in range(WALKER_TRIES):
            node = integer(seeds, i, sidewalks.first[town], sidewalks.first[town + 1])
            if _is_clear(actors, i, 0, sidewalks.position, node, CLEAR_OF_CAR_M):
                spawn_walker(state.crowd, actors, sidewalks, seeds, i, w, node)
                break


@kernel
def advance_town_wide(envs: np.ndarray, state: TrafficState, points: SpawnPoints) -> None:
    """Move the traffic. A vehicle that is at a dead end, or has stood too long, is respawned out of sight."""
    move_traffic(envs, state)
    fleet, actors, lanes = state.fleet, state.actors, state.lanes
    for i in envs:
        nodes = points.nodes[points.first[state.towns[i]] : points.first[state.towns[i] + 1]]
        for v in range(fleet.node.shape[1]):
            if fleet.next_node[i, v] < 0 or fleet.standing_steps[i, v] > GIVE_UP_STEPS:
                actors.is_vehicle[i, v + 1] = False  # it stays hidden until a place is free
                first = integer(state.seeds, i, 0, len(nodes))
                for tried in range(len(nodes)):
                    node = nodes[(first + tried) % len(nodes)]
                    if _is_free(actors, i, fleet.node.shape[1] + 1, lanes.position, node):
                        place_vehicle(fleet, actors, lanes, i, v, node)
                        break


@inlined
def _is_free(actors: Actors, i: int, n_slots: int, positions: np.ndarray, node: int) -> bool:
    """Return whether a node is out of the ego car's sight, and whoever comes from behind could stop before it."""
    for slot in range(n_slots):
        clear_m = 2 * QUEUE_PLACE_M + actors.speed[i, slot] ** 2 / (2 * FIRM_BRAKE_MPS2)
        if actors.is_vehicle[i, slot] and not _is_clear(actors, i, slot, positions, node, clear_m):
            return False
    return _is_clear(actors, i, 0, positions, node, OUT_OF_SIGHT_M)
