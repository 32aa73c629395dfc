"""The drone's expert: a sampling planner that is given the object's true state.

Its cost is a sum over three independent axes, so it searches each axis separately. That finds the best of a billion
combinations at the cost of a thousand candidates.
"""

from functools import cache

import numpy as np

from .definitions import CAMERA_AHEAD_M, HOLD_BELOW_M, MAX_AIM_RAD, MAX_THRUST_MPS, STEP_S
from .world import Flight

N_CANDIDATES = 1000  # on each axis


@cache
def _candidates(horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each candidate's first thrust, and its displacement after each step, (horizon, N_CANDIDATES)."""
    # Clipping puts a third of the samples at full thrust, which the best plans mostly use.
    thrusts = np.random.default_rng(0).uniform(-1.5, 1.5, (horizon, N_CANDIDATES)).clip(-1, 1)
    return thrusts[0], (MAX_THRUST_MPS * STEP_S * thrusts.cumsum(axis=0).cumsum(axis=0)).astype(np.float32)


def expert_actions(flight: Flight, velocities_mps: np.ndarray, mobility: float, horizon: int) -> np.ndarray:
    first_thrusts, shifts = _candidates(horizon)
    position, per_step, change = flight.motion.transpose(1, 0, 2)
    costs = np.zeros((len(position), 3, N_CANDIDATES), np.float32)
    for step in range(1, horizon + 1):
        wanted = position + step * per_step + step * (step - 1) / 2 * change - (0, 0, HOLD_BELOW_M)
        coasting = flight.position + step * STEP_S * velocities_mps
        costs += np.abs((coasting - wanted).astype(np.float32)[..., None] + mobility * shifts[step - 1])
    thrust = first_thrusts[costs.argmin(axis=2)]
    towards = position + per_step - flight.position - STEP_S * (velocities_mps + mobility * MAX_THRUST_MPS * thrust)
    yaw = np.arctan2(towards[:, 1], towards[:, 0])
    pitch = np.arctan2(towards[:, 2], np.hypot(towards[:, 0], towards[:, 1]) - CAMERA_AHEAD_M)
    return np.column_stack([thrust, np.column_stack([yaw, pitch]) / MAX_AIM_RAD]).clip(-1, 1).astype(np.float32)
