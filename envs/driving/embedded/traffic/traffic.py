"""The embedded world's vehicles, walkers and lights: building them, starting an episode, a step, and saving."""

from typing import Any

import numpy as np

from ....common.arrays import copy_structs, restore_structs
from ...map.errors import TownError, error_prefix
from ...settings import DrivingSettings, max_count
from ...world import SPEED_LIMIT_MPS, World
from .junctions import build_junctions
from .lights import LightTimers, show_all_lights
from .local import Local, count_local_walker_slots
from .local_vehicles import N_VEHICLES
from .pieces import build_pieces
from .sidewalks import Sidewalks, build_sidewalks
from .state import RightOfWay, Scratch, TrafficState
from .town_wide import TownWide
from .vehicles import BRISK_CRUISE_MPS, CRUISE_MPS, Fleet
from .walkers import Crowd

# The sources of local traffic never run dry, so a vehicle that must cross their streams could wait for ever.
LOCAL_PATIENCE_STEPS, ENDLESS_PATIENCE_STEPS = 60, 2**62


class Traffic:
    """It gives the world its slots: after the ego car's come those of the vehicles, and then those of the walkers."""

    def __init__(self, world: World, settings: DrivingSettings) -> None:
        n_envs, lanes, is_local = len(world.state.town), world.lanes, settings.traffic == "local"
        junctions, sidewalks = build_junctions(world.towns, lanes, world.stop_lines), _sidewalks(world, settings)
        walker_slots = count_local_walker_slots(world, settings, sidewalks) if is_local else []
        n_vehicles = N_VEHICLES if is_local else max_count(settings.vehicles)
        n_walkers = max(walker_slots) if is_local else max_count(settings.walkers)
        world.make_slots(n_vehicles + n_walkers)
        limit_scale = world.node_limits_mps / SPEED_LIMIT_MPS if settings.speed_limits else np.ones(len(lanes.step_m))
        self.state = TrafficState(
            towns=world.state.town,
            actors=world.actors,
            is_static=world.is_static,
            lights=world.lights,
            seeds=np.zeros(n_envs, np.int64),
            timers=LightTimers.empty(world.lights),
            fleet=Fleet.empty(n_envs, n_vehicles),
            crowd=Crowd.empty(n_envs, n_walkers),
            right_of_way=RightOfWay(*np.full((3, n_envs), -1)),
            scratch=Scratch.empty(n_envs, 1 + n_vehicles + n_walkers, n_vehicles),
            lanes=lanes,
            pieces=build_pieces(lanes, junctions.is_gate, limit_scale),
            lines=world.stop_lines,
            junctions=junctions,
            sidewalks=sidewalks,
            cruise_mps=BRISK_CRUISE_MPS if settings.speed_limits else CRUISE_MPS,
            patience_steps=LOCAL_PATIENCE_STEPS if is_local else ENDLESS_PATIENCE_STEPS,
        )
        self.timers, self.fleet, self.crowd = self.state.timers, self.state.fleet, self.state.crowd
        self.junctions = junctions
        self._spawner = (
            Local(world, settings, self.state, walker_slots) if is_local else TownWide(world, settings, self.state)
        )

    def populate(self, index: int, rng: np.random.Generator) -> None:
        """Spawn one environment's traffic and start its lights. Call it after the ego car is placed."""
        self.state.seeds[index] = rng.bit_generator.random_raw() >> 1
        self._spawner.populate(index, rng)

    def advance(self, envs: np.ndarray) -> None:
        """Step these environments, in one compiled call. Threads may step different ones at the same time."""
        self._spawner.advance(envs)

    def state_dict(self) -> dict[str, Any]:
        return copy_structs(self._parts()) | {"seeds": self.state.seeds.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.crowd.straight_m[:], self.state.seeds[:] = 0, state.get("seeds", 0)  # an older state has neither
        restore_structs(self._parts(), state)
        if "own_entry" in state:
            self.state.right_of_way.ego_entry[:] = state["own_entry"]
        show_all_lights(self.timers, self.state.lights)

    def _parts(self) -> dict[str, Any]:
        names = "actors", "timers", "fleet", "crowd", "right_of_way"
        return {name: getattr(self.state, name) for name in names} | self._spawner.parts


def _sidewalks(world: World, settings: DrivingSettings) -> Sidewalks:
    """Return the towns' sidewalks. With no walkers none are built, which saves time."""
    if not max_count(settings.walkers):
        return build_sidewalks([])._replace(first=np.zeros(len(world.towns) + 1, np.int64))
    sidewalks = build_sidewalks(world.towns)
    for town, n_nodes in zip(world.towns, np.diff(sidewalks.first)):
        with error_prefix(f"Town {town.name}:"):
            if not n_nodes:
                raise TownError("it has no sidewalks. Set env.walkers=0, or give another town.")
    return sidewalks
