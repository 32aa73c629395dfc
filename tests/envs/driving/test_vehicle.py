import numpy as np
import pytest

from manege.envs.driving.embedded import vehicle
from manege.envs.driving.embedded.vehicle import FITTED_TRAITS, Cars, acceleration, drive


def path_of(cars, control, steps):
    position, yaw, velocity, gear = np.zeros((1, 3)), np.zeros(1), np.zeros((1, 2)), np.ones(1)
    path = []
    for _ in range(steps):
        drive(cars, np.array([control], float), 0.1, position, yaw, velocity, gear)
        path.append(position[0, :2].copy())
    return np.array(path)


@pytest.mark.parametrize(("steer", "radius"), [(0.1, 36.0), (0.5, 7.26), (1.0, 3.72)])
def test_turning_circles_are_the_fitted_cars_and_positive_steer_is_right(steer, radius):
    cars = Cars.empty(1)
    cars.speed[:] = 5
    y = path_of(cars, (0.3, steer, 0), 500)[:, 1]
    assert np.ptp(y) / 2 == pytest.approx(radius, rel=0.005)
    assert y.mean() > 0


@pytest.mark.parametrize(
    ("throttle", "expected"),
    [(1, [7.6, 6.7, 5.9, 5.0, 3.0]), (0.75, [3.9, 3.5, 3.1, 2.6, 1.6]), (0.5, [1.4, 1.0, 0.6, 0.3, 0.4])],
)
def test_acceleration_is_the_measured_one(throttle, expected):
    assert [
        acceleration(FITTED_TRAITS, speed, float(throttle), 0.0) for speed in (0.0, 3.0, 6.0, 10.0, 20.0)
    ] == pytest.approx(expected)


def test_the_brake_stops_the_car_and_never_reverses_it():
    cars = Cars.empty(1)
    cars.speed[:] = 10
    x = path_of(cars, (0, 0, 1), 40)[:, 0]
    assert x[-1] == pytest.approx(10**2 / (2 * 7.3), rel=0.04)
    assert np.diff(x).min() >= 0 and cars.speed[0] == 0


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_controls_arrive_after_the_cars_delay(delay):
    cars = Cars.empty(1)
    cars.traits[0, vehicle.DELAY_STEPS] = delay + 0.5
    assert np.flatnonzero(path_of(cars, (1, 0, 0), 5)[:, 0])[0] == delay


def test_every_trait_varies_by_episode():
    cars, rng = Cars.empty(50), np.random.default_rng(0)
    for index in range(50):
        cars.reset(index, rng)
    assert cars.traits.std(axis=0).min() > 0.01
    assert set(cars.traits[:, vehicle.DELAY_STEPS].astype(int)) == {0, 1, 2}
