"""Compiled physics of the thrown object and the drone: spheres that collide with axis-aligned boxes."""

import math
from typing import NamedTuple

import numpy as np

from ..common.compiling import compiled, inlined
from .definitions import BODY_RADIUS_M, GRAVITY_MPS2
from .rooms import N_SHELL
from .world import Flight, Future

BASKET = np.array([(-0.15, -0.15, 0.2), (0.15, 0.15, 0.4)])  # its low and high corner, m from the drone's centre
CENTRE = np.zeros((2, 3))  # a box of zero size: the drone's body is a sphere around it
NEAR_DRONE_M = 0.6  # an object farther than this along any axis cannot touch the drone
FRICTION = 0.5  # the Coulomb coefficient
HIT_MPS = 0.25  # a slower contact is resting or sliding: it does not bounce, and is not counted
REST_M = 1e-5  # an object that moves less than this in a step is at rest
SUBSTEPS = 4
MAX_OFFSET_M = 0.14  # a drone that a wall holds farther than this from under the object cannot catch it
GRAZE_M = 0.11  # a drone whose centre passes a box no nearer than this slides around it
FLOOR = 0  # the floor's index among the boxes


class Bodies(NamedTuple):
    """The physical state that `Flight` does not hold, one row per environment."""

    velocity: np.ndarray  # (n, 3) of the object, m/s
    material: np.ndarray  # (n, 3) its radius, m; its drag, 1/s; and its restitution
    boxes: np.ndarray  # (n, m, 2, 3) low and high corners
    n_solid: np.ndarray  # (n,)


@compiled
def _glide(position: np.ndarray, velocity: np.ndarray, drag: float, seconds: float) -> None:
    """Advance a free flight in place, by the exact solution under gravity and linear drag."""
    lost = -math.expm1(-drag * seconds)
    for axis in range(3):
        terminal = -GRAVITY_MPS2 / drag if axis == 2 else 0.0
        position[axis] += terminal * seconds + (velocity[axis] - terminal) * lost / drag
        velocity[axis] -= (velocity[axis] - terminal) * lost


@inlined
def _is_near(centre: np.ndarray, radius: float, boxes: np.ndarray, index: int) -> bool:
    """A quick test that rules out most boxes, and none that the sphere overlaps."""
    for axis in range(3):
        if centre[axis] - boxes[index, 1, axis] > radius or boxes[index, 0, axis] - centre[axis] > radius:
            return False
    return True


@compiled
def _separate(centre: np.ndarray, radius: float, box: np.ndarray, normal: np.ndarray) -> bool:
    """Push a sphere out of a box. Return whether they overlapped; `normal` is then the direction of the push."""
    squared = 0.0
    for axis in range(3):
        normal[axis] = centre[axis] - min(max(centre[axis], box[0, axis]), box[1, axis])
        squared += normal[axis] ** 2
    if squared >= radius**2:
        return False
    distance = math.sqrt(squared)
    if distance > 0:
        normal /= distance
    else:  # the centre is inside the box, so leave by the nearest face
        gaps = np.concatenate((centre - box[0], box[1] - centre))
        face = np.argmin(gaps)
        distance, normal[face % 3] = -gaps[face], 1.0 if face > 2 else -1.0
    for axis in range(3):
        centre[axis] += (radius - distance) * normal[axis]
    return True


@compiled
def _bounce(velocity: np.ndarray, normal: np.ndarray, restitution: float) -> bool:
    """Reflect `velocity` off a static surface, in place. Return whether the contact counts as a hit."""
    approach = -(velocity * normal).sum()
    if approach <= 0:
        return False
    rebound = restitution * approach if approach > HIT_MPS else 0.0
    along = velocity + approach * normal
    speed = math.sqrt((along**2).sum())
    kept = max(1 - FRICTION * (approach + rebound) / speed, 0.0) if speed > 0 else 0.0
    velocity[:] = kept * along + rebound * normal
    return approach > HIT_MPS


@compiled
def _fly(
    position: np.ndarray, velocity: np.ndarray, material: np.ndarray, boxes: np.ndarray, dt_s: float, normal: np.ndarray
) -> tuple[int, bool]:
    """Advance the object by a substep. Return its hits, not counting the floor, and whether it lies on a surface."""
    _glide(position, velocity, material[1], dt_s)
    hits, is_supported = 0, False
    for index in range(len(boxes)):
        if _is_near(position, material[0], boxes, index) and _separate(position, material[0], boxes[index], normal):
            is_hit = _bounce(velocity, normal, material[2])
            hits += is_hit and index != FLOOR
            is_supported |= not is_hit and normal[2] > 0.9
    return hits, is_supported


@compiled
def count_hits(bodies: Bodies, i: int, start: np.ndarray, n_steps: int, step_s: float) -> int:
    """The number of hits that the throw in environment i would make without a drone."""
    position, velocity, normal, hits = start.copy(), bodies.velocity[i].copy(), np.empty(3), 0
    boxes = bodies.boxes[i, : bodies.n_solid[i]]
    for _ in range(n_steps * SUBSTEPS):
        hits += _fly(position, velocity, bodies.material[i], boxes, step_s / SUBSTEPS, normal)[0]
    return hits


@inlined
def _is_in_the_way(boxes: np.ndarray, start: np.ndarray, end: np.ndarray) -> bool:
    """Whether the drone would more than graze a piece of furniture on the line from `start` to `end`."""
    for index in range(N_SHELL, len(boxes)):
        enters, leaves = 0.0, 1.0
        for axis in range(3):
            per_m = 1 / (end[axis] - start[axis])
            low = (boxes[index, 0, axis] - GRAZE_M - start[axis]) * per_m
            high = (boxes[index, 1, axis] + GRAZE_M - start[axis]) * per_m
            enters, leaves = max(enters, min(low, high)), min(leaves, max(low, high))
        if enters < leaves:
            return True
    return False


@compiled
def foresee(flight: Flight, bodies: Bodies, future: Future, step_s: float) -> None:
    """Fill `future` by flying each object on without its drone."""
    normal = np.empty(3)
    for i in range(len(future.path)):
        position, velocity = flight.motion[i, 0].copy(), bodies.velocity[i].copy()
        material, boxes = bodies.material[i], bodies.boxes[i, : bodies.n_solid[i]]
        for step in range(future.path.shape[1]):
            for _ in range(SUBSTEPS):
                _fly(position, velocity, material, boxes, step_s / SUBSTEPS, normal)
            station, height = future.stations[i, step], position[2] - material[0] - BASKET[1, 2]
            for axis in range(3):
                future.path[i, step, axis] = station[axis] = position[axis]
            station[2] = height
            for index in range(len(boxes)):
                if _is_near(station, BODY_RADIUS_M, boxes, index):
                    _separate(station, BODY_RADIUS_M, boxes[index], normal)
            offset = max(abs(station[0] - position[0]), abs(station[1] - position[1]))
            future.is_open[i, step] = offset < MAX_OFFSET_M and abs(station[2] - height) < 0.01
            future.is_behind[i, step] = _is_in_the_way(boxes, flight.position[i], station)


@compiled
def _collide_with_drone(
    position: np.ndarray,
    velocity: np.ndarray,
    material: np.ndarray,
    drone: np.ndarray,
    drone_velocity: np.ndarray,
    normal: np.ndarray,
) -> bool:
    """Return whether the object touches the basket's opening. It bounces off the rim, the walls and the body."""
    if max(abs(position[0] - drone[0]), abs(position[1] - drone[1]), abs(position[2] - drone[2])) > NEAR_DRONE_M:
        return False
    position -= drone
    velocity -= drone_velocity
    is_caught = False
    if _separate(position, material[0], BASKET, normal):
        is_caught = normal[2] == 1
        _bounce(velocity, normal, material[2])
    elif _separate(position, material[0] + BODY_RADIUS_M, CENTRE, normal):
        _bounce(velocity, normal, material[2])
    position += drone
    velocity += drone_velocity
    return is_caught


@compiled
def _predict_motion(motion: np.ndarray, velocity: np.ndarray, drag: float, is_supported: bool, step_s: float) -> None:
    """Write the object's displacement in the next step, and its change per step, assuming no collision."""
    if is_supported:
        motion[1], motion[2] = velocity * step_s, 0.0
        return
    velocity = velocity.copy()
    motion[1:] = 0.0
    _glide(motion[1], velocity, drag, step_s)
    _glide(motion[2], velocity, drag, step_s)
    motion[2] -= motion[1]


@compiled
def advance(flight: Flight, bodies: Bodies, indices: np.ndarray, moves: np.ndarray, step_s: float) -> None:
    """Advance by one step, in which each drone tries to move by its row of `moves`, (n, 3) metres."""
    normal, drone_velocity = np.empty(3), np.empty(3)
    for i in indices:
        drone, position, velocity = flight.position[i], flight.motion[i, 0], bodies.velocity[i]
        material, boxes = bodies.material[i], bodies.boxes[i, : bodies.n_solid[i]]
        before, is_supported = position.copy(), False
        for _ in range(SUBSTEPS):
            for axis in range(3):
                drone_velocity[axis] = drone[axis]
                drone[axis] += moves[i, axis] / SUBSTEPS
            for index in range(len(boxes)):
                _separate(drone, BODY_RADIUS_M, boxes[index], normal)
            for axis in range(3):
                drone_velocity[axis] = (drone[axis] - drone_velocity[axis]) * SUBSTEPS / step_s
            is_supported = _fly(position, velocity, material, boxes, step_s / SUBSTEPS, normal)[1]
            if _collide_with_drone(position, velocity, material, drone, drone_velocity, normal):
                flight.is_caught[i] = True
                break
        is_still = np.abs(velocity).max() * step_s < REST_M and np.abs(position - before).max() < 1e-3
        flight.is_at_rest[i] = is_supported and is_still
        _predict_motion(flight.motion[i], velocity, material[1], is_supported, step_s)
