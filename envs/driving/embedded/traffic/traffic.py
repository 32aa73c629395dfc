"""Everything that moves in the embedded world, besides the policy's car."""

from typing import Any

import numpy as np

from ....common.arrays import copy_structs, restore_structs
from ...actors import clearances
from ...map.opendrive.document import TownError
from ...map.towns import naming
from ...settings import DrivingSettings, draw_count, least, most
from ...world import CLEAR_OF_CAR_M, STEP_S, WALKING_MPS, World
from .junctions import build_junctions, track_own_entry
from .lights import Timers
from .sidewalks import build_sidewalks
from .vehicles import QUEUE_PLACE_M, Fleet, Outlook, claim_gates, look_ahead, roll
from .walkers import Crowd, walk

CRUISE_MPS = (5.0, 7.0)  # CARLA's traffic drives at 70% of the usual limit of 30 km/h
VEHICLE_EXTENTS_M = ((1.85, 0.85), (2.5, 1.08))  # from a small car to a large one
WALKER_EXTENT_M = 0.3
NODES_BETWEEN_CROSSINGS = (40, 140)  # about two minutes of walking
LEAST_SIGHT_NODES, SIGHT_S = 7, 1.5  # a slow vehicle need not look far, and most of them stand
FORESIGHT_S = 2.0  # vehicles brake for a walker who will be in their way this soon
GIVE_UP_STEPS = round(300 / STEP_S)  # a vehicle that stood this long is moved elsewhere, like one at a dead end
OUT_OF_SIGHT_M = 45.0


class Traffic:
    def __init__(self, world: World, settings: DrivingSettings) -> None:
        self.world, self.settings = world, settings
        n_envs, n_vehicles = len(world.state.town), most(settings.vehicles)
        self.junctions = build_junctions(world.towns, world.lanes, world.stop_lines)
        self.sidewalks = build_sidewalks(world.towns)
        self.timers = Timers.empty(world.lights)
        self.fleet, self.outlook = Fleet.empty(n_envs, n_vehicles), Outlook.empty(n_envs, n_vehicles)
        self.crowd = Crowd.empty(n_envs, most(settings.walkers))
        self.own_entry = np.full(n_envs, -1)
        self._first_walker = 1 + n_vehicles
        self._spots = [self._find_spots(town) for town in range(len(world.towns))]
        for index, town in enumerate(world.towns):
            with naming(town.name):
                self._check_room(index)

    def _find_spots(self, town: int) -> np.ndarray:
        """Nodes where vehicles can stand together, clear of each other and of junctions."""
        lanes, starts = self.world.lanes, self.world.lanes.stretch_starts(town)
        spots: list[int] = []
        for index in np.flatnonzero(self.world.towns[town].network.can_stop):
            apart = int(np.ceil(QUEUE_PLACE_M / lanes.step_m[starts[index]]))
            spots += range(starts[index] + apart // 2, starts[index + 1] - apart // 2, apart)
        return np.array(spots, np.int64)

    def _room(self, town: int) -> int:
        return len(self._spots[town]) * 3 // 4  # on fuller streets, queues close into rings that never move

    def _check_room(self, town: int) -> None:
        if least(self.settings.vehicles) > self._room(town):
            raise TownError(f"it has room for {self._room(town)} vehicles. Lower env.vehicles, or give a larger town.")
        if most(self.settings.walkers) and self.sidewalks.first[town] == self.sidewalks.first[town + 1]:
            raise TownError("it has no sidewalks. Set env.walkers=0, or give another town.")

    def populate(self, index: int, rng: np.random.Generator) -> None:
        """After the car is placed."""
        world, town = self.world, self.world.state.town[index]
        self.timers.start(index, world.stop_lines, town, rng)
        self.timers.show(world.lights)
        self.own_entry[index] = -1
        for array in (*self.fleet, *self.crowd):
            array[index] = 0
        for array in world.actors:
            array[index, 1:] = 0
        spots = self._clear_of_car(index, self._spots[town], world.lanes.position, CLEAR_OF_CAR_M)
        count = min(draw_count(self.settings.vehicles, rng), len(spots), self._room(town))
        self._put_vehicles(index, np.arange(count), rng.choice(spots, count, replace=False))
        self.fleet.dice[index, :count] = rng.integers(2**31, size=count)
        self.fleet.cruise_mps[index, :count] = rng.uniform(*CRUISE_MPS, count)
        world.actors.extent[index, 1 : 1 + count] = np.linspace(*VEHICLE_EXTENTS_M, 8)[rng.integers(8, size=count)]
        self._put_walkers(index, rng)

    def _clear_of_car(self, index: int, nodes: np.ndarray, positions: np.ndarray, distance_m: float) -> np.ndarray:
        return nodes[np.linalg.norm(positions[nodes] - self.world.state.position[index], axis=1) > distance_m]

    def _put_vehicles(self, index: int, vehicles: np.ndarray, nodes: np.ndarray) -> None:
        fleet, actors, lanes, mine = self.fleet, self.world.actors, self.world.lanes, (index, vehicles)
        fleet.node[mine], fleet.next_node[mine], fleet.claim[mine] = nodes, nodes + 1, -1
        fleet.along_m[mine] = fleet.has_stopped[mine] = fleet.standing_steps[mine] = 0
        self.outlook.node[mine] = -1
        slots = index, vehicles + 1
        actors.position[slots], actors.heading[slots] = lanes.position[nodes], lanes.heading[nodes]
        actors.speed[slots], actors.is_vehicle[slots] = 0, True

    def _put_walkers(self, index: int, rng: np.random.Generator) -> None:
        crowd, actors, sidewalks, town = self.crowd, self.world.actors, self.sidewalks, self.world.state.town[index]
        nodes = np.arange(sidewalks.first[town], sidewalks.first[town + 1])
        nodes = self._clear_of_car(index, nodes, sidewalks.position, CLEAR_OF_CAR_M)
        count = draw_count(self.settings.walkers, rng) if len(nodes) else 0
        mine, slots = (index, slice(count)), (index, slice(self._first_walker, self._first_walker + count))
        crowd.origin[mine] = nodes = rng.choice(nodes, count)
        links = rng.permuted(sidewalks.links[nodes], axis=1)
        crowd.goal[mine] = np.where(links[:, 0] >= 0, links[:, 0], links[:, 1])
        crowd.pace_mps[mine], crowd.shift_m[mine] = rng.uniform(*WALKING_MPS, count), rng.uniform(-0.4, 0.4, (count, 2))
        crowd.nodes_between[mine] = rng.integers(*NODES_BETWEEN_CROSSINGS, size=count)
        crowd.nodes_left[mine] = rng.integers(crowd.nodes_between[mine])
        actors.position[slots] = sidewalks.position[nodes] + np.pad(crowd.shift_m[mine], ((0, 0), (0, 1)))
        actors.heading[slots], actors.extent[slots], actors.is_walker[slots] = (1, 0), WALKER_EXTENT_M, True

    def advance(self) -> None:
        world, fleet, outlook, junctions = self.world, self.fleet, self.outlook, self.junctions
        actors, lights, lanes, towns = world.actors, world.lights, world.lanes, world.state.town
        self.timers.advance()
        self.timers.show(lights)
        walk(self.crowd, actors, self.sidewalks, STEP_S)
        look_ahead(fleet, actors, lanes, junctions, outlook)
        heeded = actors.is_vehicle.copy()
        heeded[:, self._first_walker :] = self.crowd.is_crossing
        n_points = LEAST_SIGHT_NODES + SIGHT_S * actors.speed[:, 1 : self._first_walker]
        free_m = clearances(outlook.paths, n_points, 1, actors, heeded, 0.0, FORESIGHT_S)
        track_own_entry(self.own_entry, towns, actors, lights, lanes, junctions)
        claim_gates(fleet, outlook, free_m, self.own_entry, towns, actors, lights, world.stop_lines, lanes, junctions)
        roll(fleet, outlook, free_m, actors, lanes, STEP_S)
        for index, vehicle in np.argwhere((fleet.next_node < 0) | (fleet.standing_steps > GIVE_UP_STEPS)):
            self._move_away(index, vehicle)

    def _move_away(self, index: int, vehicle: int) -> None:
        """To a free spot out of the car's sight. Until there is one, it is off the streets."""
        actors, positions = self.world.actors, self.world.lanes.position
        spots = self._clear_of_car(index, self._spots[self.world.state.town[index]], positions, OUT_OF_SIGHT_M)
        actors.is_vehicle[index, vehicle + 1] = False
        others = actors.position[index, actors.is_vehicle[index]]
        for spot in np.roll(spots, self.fleet.dice[index, vehicle] + self.fleet.node[index, vehicle]):
            if np.linalg.norm(others - positions[spot], axis=1).min() > 2 * QUEUE_PLACE_M:
                return self._put_vehicles(index, np.array([vehicle]), np.array([spot]))
        return None

    def state_dict(self) -> dict[str, Any]:
        return copy_structs(self._parts()) | {"own_entry": self.own_entry.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        restore_structs(self._parts(), state)
        self.own_entry[:] = state["own_entry"]
        self.outlook.node[:] = -1
        self.timers.show(self.world.lights)

    def _parts(self) -> dict[str, Any]:
        return {"actors": self.world.actors, "timers": self.timers, "fleet": self.fleet, "crowd": self.crowd}
