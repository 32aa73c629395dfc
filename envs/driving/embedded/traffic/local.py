"""Local traffic: vehicles and walkers that live only around the ego car, so that the town's size costs nothing."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ....common.compiling import inlined, kernel
from ...settings import DrivingSettings, max_count, sample_count
from ...world import SPEED_LIMIT_MPS, World
from .cells import Cells, build_cells, members_near, rows_near
from .dice import integer
from .local_vehicles import N_VEHICLES, tend_vehicles
from .local_walkers import Discs, count_walker_slots, move_disc, must_move, turn_back_at_the_edge
from .motion import move_traffic
from .sidewalks import Sidewalks
from .state import TrafficState, clear_traffic
from .streets import Streets, build_streets

TEND_STEPS = 5  # vehicles are spawned and removed once in this many steps


class Episodes(NamedTuple):
    """(n_envs,)"""

    steps: np.ndarray
    salt: np.ndarray  # fixes which junction entries have a source


class Surroundings(NamedTuple):
    """What local traffic needs besides the `TrafficState`."""

    episodes: Episodes
    discs: Discs
    places: np.ndarray  # (n_envs, n_vehicles) scratch
    streets: Streets
    lane_cells: Cells
    sidewalk_cells: Cells


class Local:
    def __init__(self, world: World, settings: DrivingSettings, state: TrafficState, walker_slots: list[int]) -> None:
        self.settings, self.state, self._walker_slots = settings, state, walker_slots
        n_envs, lanes, sidewalks = len(state.towns), world.lanes, state.sidewalks
        self.around = Surroundings(
            Episodes(*np.zeros((2, n_envs), np.int64)),
            Discs.empty(n_envs),
            np.zeros((n_envs, N_VEHICLES), np.int32),
            build_streets(world.towns, lanes, state.junctions),
            build_cells(lanes.position, lanes.first_node[lanes.first_segment]),
            build_cells(sidewalks.position, sidewalks.first),
        )
        self._n_nodes = np.diff(sidewalks.first).tolist()
        self.parts: dict[str, Any] = {"episodes": self.around.episodes, "discs": self.around.discs}

    def populate(self, index: int, rng: np.random.Generator) -> None:
        town, n_walkers = self.state.towns[index], sample_count(self.settings.walkers, rng)
        per_node, most = n_walkers / max(self._n_nodes[town], 1), min(n_walkers, self._walker_slots[town])
        _populate(index, self.state, self.around, per_node, most)

    def advance(self, envs: np.ndarray) -> None:
        advance_local(envs, self.state, self.around)


def count_local_walker_slots(world: World, settings: DrivingSettings, sidewalks: Sidewalks) -> list[int]:
    """Return the slots that each town's walkers need while the ego car keeps to the speed limits."""
    first_node, slots = world.lanes.first_node[world.lanes.first_segment], []
    for (start, end), lane_nodes in zip(pairwise(sidewalks.first), pairwise(first_node)):
        top_mps = world.node_limits_mps[slice(*lane_nodes)].max() if settings.speed_limits else SPEED_LIMIT_MPS
        slots.append(count_walker_slots(sidewalks.position[start:end], max_count(settings.walkers), top_mps))
    return slots


@kernel
def _populate(i: int, state: TrafficState, around: Surroundings, walkers_per_node: float, most_walkers: int) -> None:
    clear_traffic(state, i)
    around.episodes.steps[i], around.episodes.salt[i] = 0, integer(state.seeds, i, 0, 2**52)
    around.discs.per_node[i], around.discs.most[i], around.discs.circle[i, 2] = walkers_per_node, most_walkers, 0.0
    _tend(i, state, around)


@kernel
def advance_local(envs: np.ndarray, state: TrafficState, around: Surroundings) -> None:
    steps, discs = around.episodes.steps, around.discs
    for i in envs:
        steps[i] += 1
        if steps[i] % TEND_STEPS == 0 or (discs.most[i] > 0 and must_move(discs, state, i)):
            _tend(i, state, around)
    move_traffic(envs, state)


@kernel
def _tend(i: int, state: TrafficState, around: Surroundings) -> None:
    """Spawn and remove whatever is due in one environment."""
    steps, discs = around.episodes.steps[i], around.discs
    if discs.most[i] > 0 and must_move(discs, state, i):
        move_disc(discs, state, around.sidewalk_cells, i)
    if steps % TEND_STEPS == 0:
        turn_back_at_the_edge(discs, state, i)
        node = _ego_node(state, around.lane_cells, i)
        tend_vehicles(state, around.streets, around.places[i], node, around.episodes.salt[i], steps == 0, i)


@inlined
def _ego_node(state: TrafficState, cells: Cells, i: int) -> int:
    actors, lanes, town, least, nearest = state.actors, state.lanes, state.towns[i], 36.0, -1
    x, y, cos, sin = (
        actors.position[i, 0, 0],
        actors.position[i, 0, 1],
        actors.heading[i, 0, 0],
        actors.heading[i, 0, 1],
    )
    for row in rows_near(cells, town, y, 5.0):
        for node in cells.members[members_near(cells, town, row, x, 5.0)]:
            cost = (lanes.position[node, 0] - x) ** 2 + (lanes.position[node, 1] - y) ** 2
            cost += (lanes.position[node, 2] - actors.position[i, 0, 2]) ** 2
            cost += 25 * (1 - cos * lanes.heading[node, 0] - sin * lanes.heading[node, 1])
            if cost < least:
                least, nearest = cost, node
    return nearest
