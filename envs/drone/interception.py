"""The cost of a catch, which the expert and the drone's planner both minimise. Time is in steps, and lengths in metres.

A meeting is a step in which the drone is at its station: the place where the object touches the basket's opening.
On each axis the drone is a double integrator, so the least effort to a meeting has a closed form, and only the step
of the meeting is searched.
"""

from typing import NamedTuple

import numpy as np

from ..common.compiling import compiled, inlined
from .definitions import MAX_THRUST_MPS, STEP_S

Vector = tuple[float, float, float]


class Tolerances(NamedTuple):
    """The weights of a meeting's cost. Its unit is the strain of a meeting that takes full thrust on one axis."""

    miss_m: float = 0.09  # the distance from the middle of the basket that strains as much
    height_m: float = 0.03  # and the distance above or below its opening
    depth_m: float = 0.05  # an object that seems this far inside the basket may be about to touch it
    closing_m: float = 0.025  # in a step: how fast the object should sink into the basket, at least
    slope: float = 1.7  # the object's sideways speed over its closing speed that strains as much
    usable: float = 0.9  # the share of the drone's reach that a plan counts on; the rest is for corrections
    cover: float = 0.7  # how many spreads of the forecast that share should cover
    delay: float = 0.1  # the cost of each step until the meeting


@inlined
def _meeting_cost(gap: Vector, passing: Vector, spread: Vector, n: int, thrust: float, limits: Tolerances) -> float:
    """The cost of a meeting in `n` steps, for a drone that can change its velocity by `thrust` in each.

    :param gap: from where the drone would coast to, to its station.
    :param passing: the object's velocity at the meeting, less the drone's now.
    """
    (x, y, z), (vx, vy, vz), reach = gap, passing, thrust * n * (n + 1) / 2
    # A gap is shared between thrust, which costs (gap / reach)^2, and a miss.
    sideways, upwards = 1 / (reach**2 + limits.miss_m**2), 1 / (reach**2 + limits.height_m**2)
    gain = 1.5 / (n + 0.5) * reach**2  # the least effort closes a gap at a speed of 1.5 gap / time
    vx, vy, vz = vx - gain * sideways * x, vy - gain * sideways * y, vz - gain * upwards * z
    closing = max(-vz, limits.closing_m)
    late = min(max(z / closing, -0.5), 0.5)  # the touch may come between two steps
    x, y, z = x + late * vx, y + late * vy, z + late * vz
    if n == 0 and z < 0:
        z = min(z + limits.depth_m, 0.0)
    effort = sideways * (x**2 + y**2) + upwards * z**2

    # The object must come in from above. The more steps are left, the less it costs to change the angle.
    steering = (thrust * n / 2) ** 2
    angle = (vx**2 + vy**2) / (steering + (limits.slope * closing) ** 2)
    angle += max(limits.closing_m + vz, 0.0) ** 2 / (steering + (limits.closing_m / 2) ** 2)

    usable = limits.usable * reach + limits.miss_m
    shortfall = (
        max(abs(x) + limits.cover * spread[0] - usable, 0.0) ** 2
        + max(abs(y) + limits.cover * spread[1] - usable, 0.0) ** 2
        + max(abs(z) + limits.cover * spread[2] - usable, 0.0) ** 2
    )
    strain = effort + angle  # its square counts too, since thrust is bounded
    return strain * (0.85 + strain) + shortfall / (limits.miss_m + 0.2 * reach) ** 2


@inlined
def _vector(rows: np.ndarray, env: int, step: int) -> Vector:
    return rows[env, step, 0], rows[env, step, 1], rows[env, step, 2]


@compiled
def best_meetings(
    states: np.ndarray, stations: np.ndarray, spreads: np.ndarray, risks: np.ndarray, limits: Tolerances
) -> tuple[np.ndarray, np.ndarray]:
    """The cost and the step of each candidate's cheapest meeting, both (n_envs, k). All arrays are float64.

    :param states: (n_envs, horizon, 7, k): the position, the velocity in m/s and the mobility after each planned step.
    :param stations: (n_envs, steps, 3), for the planned steps and at least one more.
    :param spreads: (n_envs, steps, 3), the expected absolute errors of `stations`.
    :param risks: (n_envs, steps), added to the cost of a meeting in that step.
    """
    n_envs, horizon, _, k = states.shape
    all_costs, all_steps = np.full((n_envs, k), np.inf), np.zeros((n_envs, k), np.int64)
    for env in range(n_envs):
        thrust, costs, steps = states[env, 0, 6, 0] * MAX_THRUST_MPS * STEP_S, all_costs[env], all_steps[env]
        for step in range(stations.shape[1]):
            n, drones = max(step + 1 - horizon, 0), states[env, min(step, horizon - 1)]
            (x, y, z), spread = _vector(stations, env, step), _vector(spreads, env, step)
            before, after = _vector(stations, env, max(step, 1) - 1), _vector(stations, env, max(step, 1))
            price = risks[env, step] + limits.delay * step
            for i in range(k):  # innermost, so that it is vectorised
                vx, vy, vz = STEP_S * drones[3, i], STEP_S * drones[4, i], STEP_S * drones[5, i]
                gap = x - drones[0, i] - n * vx, y - drones[1, i] - n * vy, z - drones[2, i] - n * vz
                passing = after[0] - before[0] - vx, after[1] - before[1] - vy, after[2] - before[2] - vz
                cost = price + _meeting_cost(gap, passing, spread, n, thrust, limits)
                is_better = cost < costs[i]
                costs[i], steps[i] = cost if is_better else costs[i], step if is_better else steps[i]
    return all_costs, all_steps
