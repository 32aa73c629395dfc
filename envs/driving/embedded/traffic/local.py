"""Local traffic: vehicles and walkers that live only around the ego car, so that the town's size costs nothing."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined, kernel
from ....common.grid import Grid, grid_of_points
from ...actors import Actors
from ...map.lane_lookup import LaneGrid, node_under
from ...map.lanes import Lanes
from ...settings import DrivingSettings, max_count, sample_count
from ...world import SPEED_LIMIT_MPS, World
from .junctions import Layout
from .local_vehicles import (
    MOST_SOURCES,
    N_VEHICLES,
    SOURCE,
    Survey,
    find_place,
    has_room,
    list_junction_sources,
    list_street_sources,
    remove_vehicles,
    spawn_vehicle,
)
from .local_walkers import CELL_M, DISC, count_walker_slots, move_disc, must_move, remove_walkers, turn_back_at_the_edge
from .motion import move_traffic
from .records import table
from .roads import Roads
from .sidewalks import Sidewalks
from .sight import Ego
from .state import TrafficState, start_episode
from .streets import Streets, build_streets
from .vehicles import DECISION_STEPS

TEND_STEPS = 2 * DECISION_STEPS  # vehicles come and go once in this many steps, just before a decision
NO_SEED = -1


class Surroundings(NamedTuple):
    """What local traffic needs besides the `TrafficState`."""

    discs: np.ndarray  # (n_envs,) of `DISC`
    places: np.ndarray  # these two are the scratch space of `Survey`, with a row for each environment
    sources: np.ndarray
    streets: Streets
    lanes: Lanes
    lane_grid: LaneGrid
    sidewalk_grid: Grid


class Local:
    alert_m = 0.0
    patience_steps = 60  # its sources never run dry, so a vehicle that must cross their streams could wait for ever

    def __init__(
        self, world: World, settings: DrivingSettings, sidewalks: Sidewalks, roads: Roads, layout: Layout
    ) -> None:
        self.settings, n_envs, lanes = settings, len(world.state.town), world.lanes
        self._n_nodes, self._walker_slots = np.diff(sidewalks.first).tolist(), []
        for own, own_lanes in zip(pairwise(sidewalks.first), pairwise(lanes.first_node[lanes.first_segment])):
            top_mps = SPEED_LIMIT_MPS * roads.nodes["limit_scale"][slice(*own_lanes)].max()
            self._walker_slots += [
                count_walker_slots(sidewalks.nodes[slice(*own)], max_count(settings.walkers), top_mps)
            ]
        self.n_vehicles, self.n_walkers = N_VEHICLES, max(self._walker_slots)
        self._around = Surroundings(
            table(DISC, n_envs),
            np.zeros((n_envs, N_VEHICLES), np.int32),
            table(SOURCE, (n_envs, MOST_SOURCES)),
            build_streets(world.towns, lanes, layout),
            lanes,
            world.lane_grid,
            grid_of_points(sidewalks.position, 0.0, sidewalks.first, CELL_M),
        )
        self.records = {"discs": self._around.discs}

    def populate(self, state: TrafficState, index: int, seed: int, rng: np.random.Generator) -> None:
        town, n_walkers = state.towns[index], sample_count(self.settings.walkers, rng)
        per_node, most = n_walkers / max(self._n_nodes[town], 1), min(n_walkers, self._walker_slots[town])
        self._around.discs[index] = 0.0, 0.0, 0.0, per_node, most
        _advance(np.array([index]), state, self._around, seed)

    def advance(self, state: TrafficState, envs: np.ndarray) -> None:
        _advance(envs, state, self._around, NO_SEED)


@kernel
def _advance(envs: np.ndarray, state: TrafficState, around: Surroundings, seed: int) -> None:
    """Spawn and remove whatever is due, and move the traffic. Given a seed, fill the streets for a new episode instead.

    The two share nearly all their code, which would take as long again to compile for a second kernel.
    """
    actors, is_start, row = state.actors, seed != NO_SEED, envs[0] if len(envs) else 0
    first_walker = actors.speed.shape[1] - state.crowd.shape[1]
    for i in envs:
        episode, disc, town = state.episodes[i], around.discs[i], state.towns[i]
        x, y = actors.position[i, 0, 0], actors.position[i, 0, 1]
        ego = Ego(x, y, actors.heading[i, 0, 0], actors.heading[i, 0, 1], abs(actors.speed[i, 0]))
        if is_start:
            start_episode(episode, actors, i, state.lights, town, seed)
        if must_move(disc, ego):
            remove_walkers(ego, episode, actors, i, first_walker)
            move_disc(disc, ego, episode, state.crowd[i], actors, i, state.sidewalks, around.sidewalk_grid, town)
        if episode.steps % TEND_STEPS == 0:
            turn_back_at_the_edge(disc, state.crowd[i, : episode.n_walker_slots], actors, i, first_walker)
            places, sources = around.places[row], around.sources[row]
            survey = Survey(ego, is_start, episode, state.fleet[i], places, sources, state.roads.nodes, around.streets)
            ego_node = node_under(around.lanes, around.lane_grid, town, x, y, ego.cos, ego.sin)
            tend_vehicles(survey, ego_node, actors, i, state.is_static, state.crowd[i], state.habits.cruise_mps)
        if not is_start:
            move_traffic(state, i, row)


@inlined
def tend_vehicles(
    survey: Survey,
    ego_node: int,
    actors: Actors,
    i: int,
    is_static: np.ndarray,
    crowd: np.ndarray,
    cruise_mps: tuple[float, float],
) -> None:
    """Spawn the vehicles that are missing, pace those in the ego car's lanes, and remove those left behind.

    :param ego_node: the lane node under the ego car, or -1 off the road, where nothing is spawned.
    """
    fleet, streets, n_sources, leaders = survey.fleet, survey.streets, 0, 0
    for v in range(len(fleet)):
        survey.places[v] = -1
        if actors.is_vehicle[i, v + 1]:
            survey.places[v], fleet[v].haste = streets.place_at[fleet[v].node] if fleet[v].next_node >= 0 else -1, 1.0
    if ego_node >= 0:
        n_sources, leaders = list_street_sources(survey, ego_node)
        n_sources = list_junction_sources(survey, ego_node, n_sources)
    for source in survey.sources[:n_sources]:
        for tried in range(source.n_tries):
            place = find_place(survey, source, tried) if source.n_wanted > 0 else -1
            if place >= 0 and has_room(survey.nodes[streets.places[place].node], actors, i, is_static, crowd):
                spawn_vehicle(survey, actors, i, place, cruise_mps)
                source.n_wanted -= 1
    if not survey.is_start:
        remove_vehicles(survey.ego, fleet, actors, i, leaders)
