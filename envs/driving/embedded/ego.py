"""One step of the embedded world's ego cars: they move, follow the ground, and collide."""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import inlined, kernel
from ...common.ground import Ground, height_under
from ..actors import Actors, hit_slot
from ..car.dynamics import AT_REST, Cars, drive_car
from ..car.parameters import Physics
from ..world import STEP_S, WorldState

SAME_LEVEL_M = 2.0  # a road farther above or below is an overpass
# A car that drives farther in a step could jump a median, so the ground is also checked at parts of its way.
STRIDE_M, PARTS_OF_THE_WAY = 0.7, 8


class Rebound(NamedTuple):
    """Each car's pose before its last step, and whether a collision puts it back there in the next step."""

    position: np.ndarray
    yaw: np.ndarray
    is_due: np.ndarray


@kernel
def advance_cars(
    envs: np.ndarray,
    controls: np.ndarray,
    physics: Physics,
    cars: Cars,
    ground: Ground,
    rebound: Rebound,
    state: WorldState,
    actors: Actors,
) -> None:
    for i in envs:
        move_car(i, controls, physics, cars, rebound, state)
        follow_ground(i, ground, rebound, state)
        copy_to_actors(i, state, actors)


@inlined
def move_car(i: int, controls: np.ndarray, physics: Physics, cars: Cars, rebound: Rebound, state: WorldState) -> None:
    if rebound.is_due[i]:  # a crash stops the car dead, engine and all
        state.yaw[i], cars.speed[i] = rebound.yaw[i], 0.0
        for axis in range(3):
            state.position[i, axis] = rebound.position[i, axis]
        for column in range(len(AT_REST)):
            cars.internals[i, column] = AT_REST[column]
    rebound.yaw[i] = state.yaw[i]
    for k in range(3):
        rebound.position[i, k], state.control[i, k] = state.position[i, k], controls[i, k]
    drive_car(i, physics, cars, state.control, STEP_S, state.position, state.yaw, state.velocity, state.gear)


@inlined
def follow_ground(i: int, ground: Ground, rebound: Rebound, state: WorldState) -> None:
    """Put the car at the height of the ground, or report a collision if it met none."""
    now, before = state.position, rebound.position
    height, z, is_off = 0.0, now[i, 2], False
    n_parts = PARTS_OF_THE_WAY if state.velocity[i, 0] > STRIDE_M / STEP_S else 1
    for parts_left in range(n_parts - 1, -1, -1):
        back = parts_left / n_parts
        x, y = now[i, 0] + back * (before[i, 0] - now[i, 0]), now[i, 1] + back * (before[i, 1] - now[i, 1])
        height = height_under(ground, state.town[i], x, y, z)
        is_off |= abs(height - z) > SAME_LEVEL_M
    state.collided[i] = rebound.is_due[i] = is_off
    if not is_off:
        now[i, 2] = height


@inlined
def copy_to_actors(i: int, state: WorldState, actors: Actors) -> None:
    for axis in range(3):
        actors.position[i, 0, axis] = state.position[i, axis]
    actors.heading[i, 0, 0], actors.heading[i, 0, 1] = math.cos(state.yaw[i]), math.sin(state.yaw[i])
    actors.speed[i, 0] = state.velocity[i, 0]


@kernel
def collide(envs: np.ndarray, actors: Actors, is_rebound_due: np.ndarray, state: WorldState) -> None:
    """Report the vehicle or walker that each car touched in this step. A car rebounds from a vehicle ahead."""
    for i in envs:
        state.hit_id[i] = slot = hit_slot(actors, i, STEP_S)
        state.hit_vehicle[i], state.hit_walker[i] = slot > 0 and actors.is_vehicle[i, slot], actors.is_walker[i, slot]
        state.collided[i] |= slot > 0
        dx, dy = actors.position[i, slot, 0] - state.position[i, 0], actors.position[i, slot, 1] - state.position[i, 1]
        is_rebound_due[i] |= state.hit_vehicle[i] and dx * actors.heading[i, 0, 0] + dy * actors.heading[i, 0, 1] > 0
