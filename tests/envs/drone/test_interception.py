"""The cost of meeting a thrown object."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from manege.envs.drone.interception import Tolerances, best_meetings

N_STEPS = 30
FALL = np.arange(N_STEPS)[:, None] * np.array([0, 0, -0.05])


def meeting(stations, spreads=0.0, risks=0.0, drone=(0, 0, 0, 0, 0, 0, 1), **limits):
    """The cost and the step of one drone's best meeting."""
    states = np.array(drone, float).reshape(1, 1, 7, 1)
    spreads, risks = np.zeros((1, N_STEPS, 3)) + spreads, np.zeros((1, N_STEPS)) + risks
    costs, steps = best_meetings(states, stations[None].copy(), spreads, risks, Tolerances(**limits))
    return costs.item(), steps.item()


def only(*steps):
    return np.where(np.isin(np.arange(N_STEPS), steps), 0, np.inf)


@given(st.integers(3, N_STEPS - 1), st.floats(-0.8, 0.8), st.floats(-3, 3), st.floats(0.2, 1))
def test_the_strain_is_the_square_of_the_constant_thrust_that_reaches_the_station(n, thrust, speed_mps, mobility):
    position, velocity = 0.0, speed_mps
    for _ in range(n):
        velocity += 0.5 * mobility * thrust
        position += 0.02 * velocity
    stations = FALL - FALL[n] + (position, 0, 0)
    found = meeting(stations, risks=only(n), drone=(0, 0, 0, speed_mps, 0, 0, mobility), miss_m=1e-6, slope=1e6)
    assert found == pytest.approx((thrust**2 * (0.85 + thrust**2) + 0.1 * n, n), abs=1e-4)


def test_it_meets_a_farther_object_later_and_a_weaker_drone_does_too():
    near, far = (meeting(FALL + np.array([ahead, 0, 0.6]))[1] for ahead in (0.3, 1.5))
    assert near < far < meeting(FALL + np.array([1.5, 0, 0.6]), drone=(0, 0, 0, 0, 0, 0, 0.5))[1]


def test_it_avoids_a_step_that_is_risky_or_uncertain():
    stations, steps = FALL + np.array([0.5, 0, 0.6]), np.arange(N_STEPS)
    best = meeting(stations)[1]
    assert meeting(stations, risks=5.0 * (steps >= best))[1] == best - 1
    assert meeting(stations, spreads=3.0 * (steps >= best)[:, None])[1] == best - 1


def test_the_object_should_come_in_from_above():
    sinking, rising, skimming = (
        meeting(np.arange(N_STEPS)[:, None] * np.array(step), risks=only(0))[0]
        for step in ((0, 0, -0.05), (0, 0, 0.05), (0.15, 0, -0.05))
    )
    assert sinking == 0 and min(rising, skimming) > 5
