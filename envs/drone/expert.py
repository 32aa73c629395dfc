"""The drone's expert: a planner that is given the true state."""

import itertools
from functools import cache

import numpy as np

from .definitions import CAMERA_AHEAD_M, HOLD_BELOW_M, LAST_FRAME, MAX_AIM_RAD, MAX_THRUST_MPS, STEP_S
from .interception import Tolerances, best_meetings
from .settings import DroneSettings
from .world import Flight, World

THRUSTS = np.array(list(itertools.product((0, -0.4, 0.4, -1, 1), repeat=3)))  # the candidates for the next step
LIMITS = Tolerances(slope=4.0, cover=0.5, delay=0.2)  # it is surer than a forecaster, so it catches sooner
DETOUR_COST = 3.0  # of a meeting with furniture on the straight way to it
NO_CATCH_COST = 1e3  # of one with no room for the drone, or after the episode's end
N_SEQUENCES = 1000  # on each axis, for a short horizon


def expert_actions(world: World, velocities_mps: np.ndarray, frames: np.ndarray, settings: DroneSettings) -> np.ndarray:
    """`frames` is each environment's number of steps since its launch."""
    flight, mobility = world.flight, settings.mobility
    if settings.expert_horizon is None:
        thrust = _intercept(world, velocities_mps, LAST_FRAME - frames, settings)
    else:
        thrust = _follow(flight, velocities_mps, mobility, settings.expert_horizon)
    target = flight.extrapolated(1)[:, 0]
    towards = target - flight.position - STEP_S * (velocities_mps + mobility * MAX_THRUST_MPS * thrust)
    yaw = np.arctan2(towards[:, 1], towards[:, 0])
    pitch = np.arctan2(towards[:, 2], np.hypot(towards[:, 0], towards[:, 1]) - CAMERA_AHEAD_M)
    return np.column_stack([thrust, np.column_stack([yaw, pitch]) / MAX_AIM_RAD]).clip(-1, 1).astype(np.float32)


def _intercept(world: World, velocities_mps: np.ndarray, steps_left: np.ndarray, settings: DroneSettings) -> np.ndarray:
    """The thrust that leaves the cheapest meeting with the object's real flight, with a margin for movement noise."""
    future, steps = world.foresee(LAST_FRAME), np.arange(1, LAST_FRAME + 1)
    states = np.full((len(velocities_mps), 1, 7, len(THRUSTS)), settings.mobility)
    states[:, 0, 3:6] = velocities_mps[..., None] + settings.mobility * MAX_THRUST_MPS * THRUSTS.T
    states[:, 0, :3] = world.flight.position[..., None] + STEP_S * states[:, 0, 3:6]
    spreads = np.zeros_like(future.stations) + settings.movement_noise / 3 * np.sqrt(steps)[:, None]
    risks = np.where(future.is_open & (steps <= steps_left[:, None]), DETOUR_COST * future.is_behind, NO_CATCH_COST)
    return THRUSTS[best_meetings(states, future.stations, spreads, risks, LIMITS)[0].argmin(axis=1)]


@cache
def _sequences(horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each sequence's first thrust, and its displacement after each step, (horizon, N_SEQUENCES)."""
    # Clipping puts a third of the samples at full thrust, which the best plans mostly use.
    thrusts = np.random.default_rng(0).uniform(-1.5, 1.5, (horizon, N_SEQUENCES)).clip(-1, 1)
    return thrusts[0], (MAX_THRUST_MPS * STEP_S * thrusts.cumsum(axis=0).cumsum(axis=0)).astype(np.float32)


def _follow(flight: Flight, velocities_mps: np.ndarray, mobility: float, horizon: int) -> np.ndarray:
    """The thrust under Visual Reaction's cost. That is a sum over the three axes, so each is searched separately."""
    first_thrusts, shifts = _sequences(horizon)
    wanted = flight.extrapolated(horizon) - (0, 0, HOLD_BELOW_M)
    costs = np.zeros((len(wanted), 3, N_SEQUENCES), np.float32)
    for step in range(horizon):
        coasting = flight.position + (step + 1) * STEP_S * velocities_mps
        costs += np.abs((coasting - wanted[:, step]).astype(np.float32)[..., None] + mobility * shifts[step])
    return first_thrusts[costs.argmin(axis=2)]
