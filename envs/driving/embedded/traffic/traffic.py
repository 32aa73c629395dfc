"""Spawning and stepping the embedded world's vehicles, walkers and lights."""

import math
from typing import Any

import numpy as np

from ....common.arrays import copy_structs, restore_structs
from ...actors import free_distances
from ...map.errors import TownError, error_prefix
from ...map.opendrive.speed_signs import TOP_LIMIT_MPS
from ...settings import DrivingSettings, max_count, min_count, sample_count
from ...world import CLEAR_OF_CAR_M, SPEED_LIMIT_MPS, STEP_S, WALKING_MPS, World
from .junctions import build_junctions, reconsider_turns, track_ego_entry
from .lights import LightTimers
from .sidewalks import build_sidewalks
from .vehicles import (
    FIRM_BRAKE_MPS2,
    GENTLE_BRAKE_MPS2,
    QUEUE_PLACE_M,
    Fleet,
    Lookahead,
    claim_gates,
    look_ahead,
    move_vehicles,
)
from .walkers import Crowd, move_walkers

CRUISE_MPS = (5.0, 7.0)  # CARLA's traffic drives at 70% of the usual limit of 30 km/h
BRISK_CRUISE_MPS = (0.8 * SPEED_LIMIT_MPS, SPEED_LIMIT_MPS)  # with `env.speed_limits`, which scales it
VEHICLE_EXTENTS_M = ((1.85, 0.85), (2.5, 1.08))  # from a small car to a large one
WALKER_EXTENT_M = 0.3
NODES_BETWEEN_CROSSINGS = (40, 140)  # about two minutes of walking
MIN_SIGHT_M, SIGHT_S = 7, 1.5  # a slow vehicle need not look far, and most of them stand
FORESIGHT_S = 2.0  # vehicles brake for a walker who will be in their way this soon
GIVE_UP_STEPS = round(300 / STEP_S)  # a vehicle that has stood this long, or is at a dead end, is respawned
OUT_OF_SIGHT_M = 45.0


def _sight_m(speed_mps: Any) -> Any:
    """Return how far a vehicle looks for obstacles: far enough to stop gently."""
    return MIN_SIGHT_M + speed_mps * np.maximum(SIGHT_S, speed_mps / (2 * GENTLE_BRAKE_MPS2))


class Traffic:
    def __init__(self, world: World, settings: DrivingSettings) -> None:
        self.world, self.settings = world, settings
        n_envs, n_vehicles = len(world.state.town), max_count(settings.vehicles)
        self.junctions = build_junctions(world.towns, world.lanes, world.stop_lines)
        self.sidewalks = build_sidewalks(world.towns)
        self.timers = LightTimers.empty(world.lights)
        has_limits = settings.speed_limits
        self._cruise_mps = BRISK_CRUISE_MPS if has_limits else CRUISE_MPS
        self._limit_scale = world.node_limits_mps / SPEED_LIMIT_MPS if has_limits else np.ones(len(world.lanes.step_m))
        # Vehicles of every town see equally far, so that an episode does not depend on which other towns are loaded.
        n_nodes = math.ceil(_sight_m(TOP_LIMIT_MPS if has_limits else CRUISE_MPS[1]))
        self.fleet, self.lookahead = Fleet.empty(n_envs, n_vehicles), Lookahead.empty(n_envs, n_vehicles, n_nodes)
        self.crowd = Crowd.empty(n_envs, max_count(settings.walkers))
        self.ego_entry = np.full(n_envs, -1)
        self._first_walker = 1 + n_vehicles
        self._spawn_points = [self._find_spawn_points(town) for town in range(len(world.towns))]
        for index, town in enumerate(world.towns):
            with error_prefix(f"Town {town.name}:"):
                self._check_capacity(index)

    def _find_spawn_points(self, town: int) -> np.ndarray:
        """Return the nodes at which vehicles can spawn, clear of each other and of junctions."""
        lanes, starts = self.world.lanes, self.world.lanes.segment_starts(town)
        points: list[int] = []
        for index in np.flatnonzero(self.world.towns[town].network.can_stop):
            apart = int(np.ceil(QUEUE_PLACE_M / lanes.step_m[starts[index]]))
            points += range(starts[index] + apart // 2, starts[index + 1] - apart // 2, apart)
        return np.array(points, np.int64)

    def _capacity(self, town: int) -> int:
        return len(self._spawn_points[town]) * 3 // 4  # on fuller streets, queues close into rings that never move

    def _check_capacity(self, town: int) -> None:
        if min_count(self.settings.vehicles) > (capacity := self._capacity(town)):
            raise TownError(f"it has room for {capacity} vehicles. Lower env.vehicles, or give a larger town.")
        if max_count(self.settings.walkers) and self.sidewalks.first[town] == self.sidewalks.first[town + 1]:
            raise TownError("it has no sidewalks. Set env.walkers=0, or give another town.")

    def populate(self, index: int, rng: np.random.Generator) -> None:
        """Spawn one environment's traffic and start its lights. Call it after the ego car is placed."""
        world, town = self.world, self.world.state.town[index]
        self.timers.start(index, world.stop_lines, town, rng)
        self.timers.show(world.lights)
        self.ego_entry[index] = -1
        for array in (*self.fleet, *self.crowd):
            array[index] = 0
        for array in world.actors:
            array[index, 1:] = 0
        points = self._clear_of_car(index, self._spawn_points[town], world.lanes.position, CLEAR_OF_CAR_M)
        count = min(sample_count(self.settings.vehicles, rng), len(points), self._capacity(town))
        self._spawn_vehicles(index, np.arange(count), rng.choice(points, count, replace=False))
        self.fleet.dice[index, :count] = rng.integers(2**31, size=count)
        self.fleet.cruise_mps[index, :count] = rng.uniform(*self._cruise_mps, count)
        world.actors.extent[index, 1 : 1 + count] = np.linspace(*VEHICLE_EXTENTS_M, 8)[rng.integers(8, size=count)]
        self._spawn_walkers(index, rng)

    def _clear_of_car(self, index: int, nodes: np.ndarray, positions: np.ndarray, distance_m: float) -> np.ndarray:
        return nodes[np.linalg.norm(positions[nodes] - self.world.state.position[index], axis=1) > distance_m]

    def _spawn_vehicles(self, index: int, vehicles: np.ndarray, nodes: np.ndarray) -> None:
        fleet, actors, lanes, rows = self.fleet, self.world.actors, self.world.lanes, (index, vehicles)
        fleet.node[rows], fleet.next_node[rows], fleet.claim[rows] = nodes, nodes + 1, -1
        fleet.along_m[rows] = fleet.has_stopped[rows] = fleet.standing_steps[rows] = 0
        self.lookahead.node[rows] = -1
        slots = index, vehicles + 1
        actors.position[slots], actors.heading[slots] = lanes.position[nodes], lanes.heading[nodes]
        actors.speed[slots], actors.is_vehicle[slots] = 0, True

    def _spawn_walkers(self, index: int, rng: np.random.Generator) -> None:
        crowd, actors, sidewalks, town = self.crowd, self.world.actors, self.sidewalks, self.world.state.town[index]
        nodes = np.arange(sidewalks.first[town], sidewalks.first[town + 1])
        nodes = self._clear_of_car(index, nodes, sidewalks.position, CLEAR_OF_CAR_M)
        count = sample_count(self.settings.walkers, rng) if len(nodes) else 0
        rows, slots = (index, slice(count)), (index, slice(self._first_walker, self._first_walker + count))
        crowd.origin[rows] = nodes = rng.choice(nodes, count)
        links = rng.permuted(sidewalks.links[nodes], axis=1)
        crowd.goal[rows] = np.where(links[:, 0] >= 0, links[:, 0], links[:, 1])
        crowd.pace_mps[rows], crowd.shift_m[rows] = rng.uniform(*WALKING_MPS, count), rng.uniform(-0.4, 0.4, (count, 2))
        crowd.nodes_between[rows] = rng.integers(*NODES_BETWEEN_CROSSINGS, size=count)
        crowd.nodes_left[rows] = rng.integers(crowd.nodes_between[rows])
        actors.position[slots] = sidewalks.position[nodes] + np.pad(crowd.shift_m[rows], ((0, 0), (0, 1)))
        actors.heading[slots], actors.extent[slots], actors.is_walker[slots] = (1, 0), WALKER_EXTENT_M, True

    def advance(self) -> None:
        world, fleet, lookahead, junctions = self.world, self.fleet, self.lookahead, self.junctions
        actors, lights, lanes, towns = world.actors, world.lights, world.lanes, world.state.town
        self.timers.advance()
        self.timers.show(lights)
        move_walkers(self.crowd, actors, self.sidewalks, STEP_S)
        reconsider_turns(fleet.dice, lookahead.node, fleet.claim, fleet.standing_steps)
        look_ahead(fleet, actors, lanes, junctions, self._limit_scale, lookahead)
        is_obstacle = actors.is_vehicle.copy()
        is_obstacle[:, self._first_walker :] = self.crowd.is_crossing
        n_points = _sight_m(actors.speed[:, 1 : self._first_walker])
        free_m = free_distances(lookahead.paths, n_points, 1, actors, is_obstacle, 0.0, FORESIGHT_S)
        track_ego_entry(self.ego_entry, towns, actors, lights, lanes, junctions)
        claim_gates(fleet, lookahead, free_m, self.ego_entry, towns, actors, lights, world.stop_lines, lanes, junctions)
        move_vehicles(fleet, lookahead, free_m, actors, lanes, STEP_S)
        for index, vehicle in np.argwhere((fleet.next_node < 0) | (fleet.standing_steps > GIVE_UP_STEPS)):
            self._respawn(index, vehicle)

    def _respawn(self, index: int, vehicle: int) -> None:
        """Move a vehicle to a free spawn point out of the ego car's sight. Until one is free, it is hidden."""
        actors, positions = self.world.actors, self.world.lanes.position
        points = self._clear_of_car(index, self._spawn_points[self.world.state.town[index]], positions, OUT_OF_SIGHT_M)
        actors.is_vehicle[index, vehicle + 1] = False
        others = actors.position[index, actors.is_vehicle[index]]
        speeds = actors.speed[index, actors.is_vehicle[index]]
        clear_m = 2 * QUEUE_PLACE_M + speeds**2 / (2 * FIRM_BRAKE_MPS2)  # whoever comes from behind can stop
        for point in np.roll(points, self.fleet.dice[index, vehicle] + self.fleet.node[index, vehicle]):
            if (np.linalg.norm(others - positions[point], axis=1) > clear_m).all():
                self._spawn_vehicles(index, np.array([vehicle]), np.array([point]))
                break

    def state_dict(self) -> dict[str, Any]:
        return copy_structs(self._parts()) | {"own_entry": self.ego_entry.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_structs(self._parts(), state)
        self.ego_entry[:] = state["own_entry"]
        self.lookahead.node[:] = -1
        self.timers.show(self.world.lights)

    def _parts(self) -> dict[str, Any]:
        return {"actors": self.world.actors, "timers": self.timers, "fleet": self.fleet, "crowd": self.crowd}
