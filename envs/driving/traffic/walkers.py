"""Walkers who follow sidewalks and now and then cross the street, without looking for what is coming."""

import math
from typing import NamedTuple

import numpy as np

from ...compiling import compiled
from ..actors import Actors
from .sidewalks import Sidewalks

ARRIVED_M = 0.6  # near enough to a node to head for the next, so that corners are rounded
BERTH_M = 1.2  # they walk no nearer to the side of a vehicle
PATIENCE_S = 2.0  # then they turn back


class Crowd(NamedTuple):
    """(n_envs, n_walkers). The walkers are in the last slots of the actors."""

    origin: np.ndarray  # the node that it comes from
    goal: np.ndarray
    pace_mps: np.ndarray
    shift_m: np.ndarray  # (..., 2) from the nodes, so that they do not walk in single file
    nodes_left: np.ndarray  # until it crosses
    nodes_between: np.ndarray  # two of its crossings
    is_crossing: np.ndarray
    waited_s: np.ndarray

    @classmethod
    def empty(cls, n_envs: int, n_walkers: int) -> "Crowd":
        shape = n_envs, n_walkers
        return cls(
            origin=np.zeros(shape, np.int64),
            goal=np.zeros(shape, np.int64),
            pace_mps=np.zeros(shape),
            shift_m=np.zeros((*shape, 2)),
            nodes_left=np.zeros(shape, np.int64),
            nodes_between=np.zeros(shape, np.int64),
            is_crossing=np.zeros(shape, np.bool_),
            waited_s=np.zeros(shape),
        )


@compiled
def _is_barred(actors: Actors, i: int, walker: int, n_vehicle_slots: int, step_x: float, step_y: float) -> bool:
    """Whether the step leads into the side of a vehicle. One who is in front of it walks on, or both would wait."""
    position, heading, extent, speed, is_vehicle, _ = actors
    for slot in range(n_vehicle_slots):
        dx, dy = position[i, walker, 0] - position[i, slot, 0], position[i, walker, 1] - position[i, slot, 1]
        cos, sin = heading[i, slot, 0], heading[i, slot, 1]
        reach_m = extent[i, slot, 0] + (BERTH_M if speed[i, slot] > 0.1 else extent[i, walker, 0])
        if is_vehicle[i, slot] and abs(dx * cos + dy * sin) < reach_m:
            aside, closer = abs(dy * cos - dx * sin), abs((dy + step_y) * cos - (dx + step_x) * sin)
            if extent[i, slot, 1] < aside and closer < min(aside - 0.01, extent[i, slot, 1] + BERTH_M):
                return True
    return False


@compiled
def walk(crowd: Crowd, actors: Actors, sidewalks: Sidewalks, seconds: float) -> None:
    origins, goals, pace_mps, shift_m, nodes_left, nodes_between, is_crossing, waited_s = crowd
    (_, nodes, links, across), (position, heading, _, speed, _, is_walker) = sidewalks, actors
    first_slot = speed.shape[1] - goals.shape[1]
    for i in range(len(goals)):
        for w in range(goals.shape[1]):
            slot = first_slot + w
            if not is_walker[i, slot]:
                continue
            while True:
                goal = goals[i, w]
                dx = nodes[goal, 0] + shift_m[i, w, 0] - position[i, slot, 0]
                dy = nodes[goal, 1] + shift_m[i, w, 1] - position[i, slot, 1]
                distance = math.sqrt(dx**2 + dy**2)
                if distance > ARRIVED_M:
                    break
                origin, position[i, slot, 2] = origins[i, w], nodes[goal, 2]
                nodes_left[i, w] -= 1
                is_crossing[i, w] = nodes_left[i, w] <= 0 and across[goal] >= 0
                if is_crossing[i, w]:
                    onward, nodes_left[i, w] = across[goal], nodes_between[i, w]
                else:
                    side = 1 if links[goal, 0] == origin else 0 if links[goal, 1] == origin else goal % 2
                    onward = links[goal, side] if links[goal, side] >= 0 else links[goal, 1 - side]
                origins[i, w], goals[i, w] = goal, onward
                if onward == origin:  # a dead end, perhaps of a sidewalk too short to walk on
                    dx, dy, distance = -heading[i, slot, 0], -heading[i, slot, 1], 1.0
                    break
            cos, sin, stride = dx / distance, dy / distance, pace_mps[i, w] * seconds
            heading[i, slot, 0], heading[i, slot, 1] = cos, sin
            if is_crossing[i, w] and _is_barred(actors, i, slot, first_slot, cos * stride, sin * stride):
                speed[i, slot], waited_s[i, w] = 0.0, waited_s[i, w] + seconds
                if waited_s[i, w] > PATIENCE_S:
                    origins[i, w], goals[i, w], waited_s[i, w] = goals[i, w], origins[i, w], 0.0
            else:
                speed[i, slot], waited_s[i, w] = pace_mps[i, w], 0.0
                position[i, slot, 0] += cos * stride
                position[i, slot, 1] += sin * stride
