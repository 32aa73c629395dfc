"""Everything that the compiled traffic reads and writes, as one argument."""

from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from .dice import integer
from .junctions import Junctions
from .lights import TownLights, start_lights
from .obstacles import LEG, empty_obstacles
from .records import Record, record_type, table
from .roads import Roads

MOST_LEGS = 96  # more than the longest sight takes on any road that allows its speed

EPISODE = record_type(
    seed=np.int64,  # the state of its random generator
    salt=np.int64,  # fixes the draws that hold for the whole episode
    steps=np.int64,
    n_walker_slots=np.int64,  # the walkers' slots beyond this many are empty
    # These three are -1 for none.
    ego_entry=np.int64,  # a passage that starts where the ego car enters, or has entered, a junction
    next_vehicle=np.int64,  # the one that has waited longest for a gap, once it has lost patience
    next_passage=np.int64,  # the passage that it waits for
)


class Habits(NamedTuple):
    """How the drivers behave."""

    cruise_mps: tuple[float, float]  # the range from which each one's is drawn
    # Vehicles this near the ego car, and all walkers, decide in every step. With 0, everyone does in `DECISION_STEPS`.
    alert_m: float
    patience_steps: int  # of standing, after which crossing traffic leaves a vehicle a gap, or it yields to the ego car


class Scratch(NamedTuple):
    """Working space that outlives no call. A call uses the row of its first environment, so threads share none."""

    boxes: np.ndarray  # these two are `Obstacles`
    strips: np.ndarray
    path: np.ndarray  # (n_envs, MOST_LEGS) of `LEG`
    held: np.ndarray  # (n_envs, 3 * n_vehicles): the passages that vehicles are on, or have claimed

    @classmethod
    def empty(cls, n_envs: int, n_slots: int, n_vehicles: int) -> "Scratch":
        path, held = table(LEG, (n_envs, MOST_LEGS)), np.zeros((n_envs, 3 * n_vehicles), np.int64)
        return cls(*empty_obstacles(n_envs, n_slots), path, held)


class TrafficState(NamedTuple):
    """After the ego car's slot come those of the fleet. The crowd has the last ones."""

    towns: np.ndarray  # (n_envs,); these three are the world's own arrays
    actors: Actors
    is_static: np.ndarray
    episodes: np.ndarray  # (n_envs,) of `EPISODE`
    fleet: np.ndarray  # (n_envs, n_vehicles) of `VEHICLE`
    crowd: np.ndarray  # (n_envs, n_walkers) of `WALKER`
    lights: TownLights
    scratch: Scratch
    roads: Roads
    junctions: Junctions
    sidewalks: np.ndarray  # of `SIDEWALK_NODE`
    habits: Habits


@inlined
def clear_slot(actors: Actors, i: int, slot: int) -> None:
    actors.is_vehicle[i, slot] = actors.is_walker[i, slot] = False
    actors.speed[i, slot] = actors.position[i, slot, 2] = 0.0
    for axis in range(2):
        actors.position[i, slot, axis] = actors.heading[i, slot, axis] = actors.extent[i, slot, axis] = 0.0


@inlined
def start_episode(episode: Record, actors: Actors, i: int, lights: TownLights, town: int, seed: int) -> None:
    """Empty one environment's streets, and start its lights."""
    episode.seed, episode.steps, episode.n_walker_slots = seed, 0, 0
    episode.ego_entry = episode.next_vehicle = episode.next_passage = -1
    episode.salt = integer(episode, 0, 2**52)
    start_lights(lights, i, town, integer(episode, 0, 2**52))
    for slot in range(1, actors.speed.shape[1]):
        clear_slot(actors, i, slot)
