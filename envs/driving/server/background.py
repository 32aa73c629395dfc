"""Other vehicles and walkers on a server. This is the only code that touches CARLA's Traffic Manager.

A Traffic Manager listens on every network interface, and sends a packet to an outside address as it starts.
So tests put a stand-in in the place of `carla` here, or in the place of this class.
"""

import socket
from typing import Any

import carla
import numpy as np

from ..world import CLEAR_OF_CAR_M, WALKING_MPS

CROSSING_SHARE = 0.1  # the fraction of walkers who may cross a street anywhere
PLACES_PER_WALKER = 3  # spawn points drawn for each walker, since some are too near the ego car


class BackgroundTraffic:
    """The traffic of one loaded map. The Traffic Manager is started only once a vehicle is needed."""

    def __init__(self, client: Any, world: Any) -> None:
        self.client, self.world = client, world
        self._manager: Any = None
        self._controllers: list[Any] = []
        self._ids: list[int] = []

    def populate(self, n_vehicles: int, n_walkers: int, car: Any, rng: np.random.Generator) -> None:
        """Spawn traffic away from `car`, the ego car's location. An occupied spawn point is skipped."""
        if n_vehicles:
            self._add_vehicles(n_vehicles, car, rng)
        if n_walkers:
            self._add_walkers(n_walkers, car, rng)

    def _add_vehicles(self, count: int, car: Any, rng: np.random.Generator) -> None:
        if self._manager is None:
            self._manager = self.client.get_trafficmanager(_free_port())
            self._manager.set_synchronous_mode(True)
        self._manager.set_random_device_seed(int(rng.integers(2**31)))
        blueprints = list(self.world.get_blueprint_library().filter("vehicle.*"))
        places = [p for p in self.world.get_map().get_spawn_points() if p.location.distance(car) > CLEAR_OF_CAR_M]
        command, port = carla.command, self._manager.get_port()
        self._spawn(
            [
                command.SpawnActor(blueprints[rng.integers(len(blueprints))], places[place]).then(
                    command.SetAutopilot(command.FutureActor, True, port)
                )
                for place in rng.permutation(len(places))[:count]
            ]
        )

    def _add_walkers(self, count: int, car: Any, rng: np.random.Generator) -> None:
        world, library, spawn = self.world, self.world.get_blueprint_library(), carla.command.SpawnActor
        world.set_pedestrians_seed(int(rng.integers(2**31)))
        world.set_pedestrians_cross_factor(CROSSING_SHARE)
        blueprints = list(library.filter("walker.pedestrian.*"))
        for blueprint in blueprints:
            if blueprint.has_attribute("is_invincible"):
                blueprint.set_attribute("is_invincible", "false")
        drawn = (world.get_random_location_from_navigation() for _ in range(PLACES_PER_WALKER * count))
        places = [place for place in drawn if place is not None and place.distance(car) > CLEAR_OF_CAR_M][:count]
        walkers = self._spawn([spawn(blueprints[rng.integers(len(blueprints))], carla.Transform(p)) for p in places])
        controller_blueprint = library.find("controller.ai.walker")
        controllers = self._spawn([spawn(controller_blueprint, carla.Transform(), walker) for walker in walkers])
        world.tick()  # a controller starts from where its walker was last seen
        self._controllers = list(world.get_actors(controllers))
        for controller in self._controllers:
            controller.start()
            controller.go_to_location(world.get_random_location_from_navigation() or places[0])
            controller.set_max_speed(float(rng.uniform(*WALKING_MPS)))

    def _spawn(self, commands: list[Any]) -> list[int]:
        spawned = [reply.actor_id for reply in self.client.apply_batch_sync(commands) if not reply.error]
        self._ids += spawned
        return spawned

    def dismiss(self) -> list[int]:
        """Stop the walkers' controllers, and return the ids of the actors to destroy."""
        for controller in self._controllers:
            controller.stop()
        ids, self._ids, self._controllers = self._ids[::-1], [], []
        return ids

    def close(self) -> None:
        """Stop the Traffic Manager. Call it before loading another map, or its thread would use the old one."""
        if self._manager is not None:
            self._manager.set_synchronous_mode(False)
            self._manager.shut_down()
            self._manager = None


def _free_port() -> int:
    """Return a port for a Traffic Manager. It runs in this process, where servers' own ports may coincide."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
