"""Everything that the compiled traffic reads and writes, as one argument."""

from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined
from ...actors import Actors
from ...map.lanes import Lanes
from ...map.stop_lines import StopLines
from ...world import Lights
from .dice import integer
from .junctions import Junctions
from .lights import LightTimers, start_lights
from .obstacles import LEG, empty_obstacles
from .pieces import Pieces
from .sidewalks import Sidewalks
from .vehicles import Fleet
from .walkers import Crowd

MOST_LEGS = 96  # more than the longest sight takes on any road that allows its speed


class RightOfWay(NamedTuple):
    """Who goes first at junctions, besides the vehicles with a claim; all (n_envs,), and -1 for none."""

    ego_entry: np.ndarray  # a passage that starts where the ego car enters, or has entered, a junction
    next_vehicle: np.ndarray  # the one that has waited longest for a gap, once it has lost patience
    next_passage: np.ndarray  # the passage that it waits for


class Scratch(NamedTuple):
    """Working space that outlives no call. A call uses the row of its first environment, so threads share none."""

    boxes: np.ndarray  # these two are `Obstacles`
    strips: np.ndarray
    path: np.ndarray  # (n_envs, MOST_LEGS) of `LEG`
    held: np.ndarray  # (n_envs, 3 * n_vehicles): the passages that vehicles are on, or have claimed
    speeds: np.ndarray  # (n_envs, n_vehicles): those chosen for this step

    @classmethod
    def empty(cls, n_envs: int, n_slots: int, n_vehicles: int) -> "Scratch":
        path, held = np.zeros((n_envs, MOST_LEGS), LEG), np.zeros((n_envs, 3 * n_vehicles), np.int64)
        return cls(*empty_obstacles(n_envs, n_slots), path, held, np.zeros((n_envs, n_vehicles)))


class TrafficState(NamedTuple):
    # The world's own arrays
    towns: np.ndarray  # (n_envs,)
    actors: Actors
    is_static: np.ndarray
    lights: Lights
    # What changes
    seeds: np.ndarray  # (n_envs,) the state of each random generator of `dice.py`
    timers: LightTimers
    fleet: Fleet
    crowd: Crowd
    right_of_way: RightOfWay
    scratch: Scratch
    # The towns
    lanes: Lanes
    pieces: Pieces
    lines: StopLines
    junctions: Junctions
    sidewalks: Sidewalks
    # The settings
    cruise_mps: tuple[float, float]  # the range from which each vehicle's is drawn
    patience_steps: int  # of waiting for a gap, after which crossing traffic leaves one


@inlined
def clear_traffic(state: TrafficState, i: int) -> None:
    """Empty one environment's streets, and start its lights."""
    actors, fleet, crowd, right = state.actors, state.fleet, state.crowd, state.right_of_way
    start_lights(state.timers, state.lights, state.lines, i, state.towns[i], integer(state.seeds, i, 0, 2**52))
    right.ego_entry[i] = right.next_vehicle[i] = right.next_passage[i] = -1
    for slot in range(1, actors.speed.shape[1]):
        clear_slot(actors, i, slot)
    for v in range(fleet.node.shape[1]):
        fleet.next_node[i, v] = fleet.standing_steps[i, v] = 0
    for w in range(crowd.goal.shape[1]):
        crowd.is_crossing[i, w] = False


@inlined
def clear_slot(actors: Actors, i: int, slot: int) -> None:
    actors.is_vehicle[i, slot] = actors.is_walker[i, slot] = False
    actors.speed[i, slot] = actors.position[i, slot, 2] = 0.0
    for axis in range(2):
        actors.position[i, slot, axis] = actors.heading[i, slot, axis] = actors.extent[i, slot, axis] = 0.0
