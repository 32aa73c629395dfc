"""The car's model, against what real CARLA servers logged."""

import json
import runpy

import numpy as np
import pytest

import manege
from manege.envs.driving.car.dynamics import (
    ENGINE_BRAKING,
    HIGH_FACTORS,
    LOW_FACTORS,
    MASS,
    TORQUE,
    Cars,
    drive,
    holding_throttle,
)
from manege.envs.driving.car.logs import Log, read_log
from manege.envs.driving.car.parameters import CAR_NAMES, load_car
from manege.envs.driving.car.replay import mean_errors, predict

both_cars = pytest.mark.parametrize("name", CAR_NAMES)
X, Y, YAW, SPEED, GEAR = range(5)


def run(name, control, seconds, speed=0.0, cars=None, step_s=0.1):
    """Return (steps, cars, 5) of x, y, yaw, speed and gear. `control` may be a function of the speeds."""
    physics, cars = load_car(name).physics, cars or Cars.empty(1)
    n = len(cars.speed)
    for index in range(n if speed else 0):
        cars.cruise(physics, index, float(speed))
    position, yaw, velocity, gear, track = np.zeros((n, 3)), np.zeros(n), np.zeros((n, 2)), np.ones(n), []
    for _ in range(round(seconds / step_s)):
        controls = np.zeros((n, 3)) + (control(cars.speed) if callable(control) else control)
        drive(physics, cars, controls, step_s, position, yaw, velocity, gear)
        track.append(np.column_stack([position[:, :2], yaw, np.hypot(*velocity.T), gear]))
    return np.array(track)


def varied_cars(n):
    cars, rng = Cars.empty(n), np.random.default_rng(0)
    for index in range(n):
        cars.reset(index, rng)
    return cars


@pytest.mark.parametrize(("name", "throttle", "speed"), [("mkz_2017", 0.408, 3.79), ("mkz_2020", 0.4, 1.8)])
def test_a_cruising_throttle_holds_the_measured_speed(name, throttle, speed):
    assert run(name, (throttle, 0, 0), 60)[-1, 0, SPEED] == pytest.approx(speed, abs=0.15)


def test_the_engine_brakes_a_coasting_car_as_measured():
    """The logged car fell from 12.95 to 11.74 m/s in 0.39 s, in third gear."""
    speed = run("mkz_2017", (0, 0, 0), 0.8, speed=13.8)[:, 0, SPEED]
    assert (speed[3] - speed[7]) / 0.4 == pytest.approx(3.1, abs=0.3)


@both_cars
def test_the_holding_throttle_holds_any_speed(name):
    for speed in np.arange(0.5, 40, 0.5):
        throttle = holding_throttle(load_car(name).physics, speed, 0)
        assert run(name, (throttle, 0, 0), 3, speed)[-1, 0, SPEED] == pytest.approx(speed, abs=0.01)


def test_the_gearbox_shifts_through_neutral_at_the_logged_speeds():
    def shifts(track):
        speed, gear = track[:, 0, SPEED], track[:, 0, GEAR]
        return speed[1:][(gear[1:] == 0) & (gear[:-1] > 0)]

    rising = run("mkz_2017", (1, 0, 0), 15, step_s=0.025)
    assert shifts(rising)[:3] == pytest.approx([6.0, 9.9, 13.6], abs=1.1)
    assert rising[-1, 0, GEAR] == 6
    assert shifts(run("mkz_2017", (0, 0, 0), 6, speed=13, step_s=0.025)) == pytest.approx([11.1, 7.25], abs=0.4)


@both_cars
def test_the_brake_is_weak_at_speed_locks_the_wheels_when_slow_and_never_reverses(name):
    track = run(name, (0, 0, 1), 6, speed=25)[:, 0]
    speed, slowing = track[1:, SPEED], -np.diff(track[:, SPEED]) / 0.1
    assert slowing[speed > 10].mean() == pytest.approx(7.5, abs=1)
    assert slowing[(speed > 0) & (speed < 3)] == pytest.approx(26, abs=1)
    assert np.diff(track[:, X]).min() == 0 and track[-1, SPEED] == 0


@both_cars
def test_positive_steer_turns_right_by_less_at_speed(name):
    def radius_m(speed, steer):
        track = run(name, (holding_throttle(load_car(name).physics, speed, 0), steer, 0), 1.5, speed)[:, 0]
        assert track[-1, Y] > 0
        return track[-1, SPEED] * 0.1 / (track[-1, YAW] - track[-2, YAW])

    assert radius_m(3.85, 0.31) == pytest.approx(3.85 / 0.445, rel=0.03)  # a turn of the town drives
    # By hand: 0.05 of 70 degrees, times 0.725 at 105 km/h, is 2.54; and 2.86 / tan(2.54) + 0.8 = 65.3 m.
    assert radius_m(105 / 3.6, 0.05) == pytest.approx(65.3, rel=0.02)


@both_cars
@pytest.mark.parametrize("speed", [0, 30, 60])
def test_any_controls_keep_a_car_stable(name, speed):
    rng = np.random.default_rng(1)
    track = run(name, lambda _: rng.integers([0, -1, 0], 2, (30, 3)) * [1, 1, 0.3], 20, speed, varied_cars(30))
    assert track[..., SPEED].max() < max(speed + 1, 30)
    assert np.abs(np.diff(track[..., YAW], axis=0) / 0.1 * track[1:, :, SPEED]).max() < 30  # the tyres' grip, in m/s^2


@both_cars
def test_the_top_speed_is_finite(name):
    speed = run(name, (1, 0, 0), 200)[:, 0, SPEED]
    assert 50 < speed[-1] < 100 and speed[-1] - speed[-10] < 0.01


def test_the_length_of_a_step_hardly_matters():
    coarse, fine = (run("mkz_2017", (0.7, 0.1, 0), 5, step_s=step_s)[-1, 0] for step_s in (0.1, 0.01))
    assert coarse == pytest.approx(fine, abs=0.4)


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_controls_arrive_after_the_cars_delay(delay):
    cars = Cars.empty(1)
    cars.delay_steps[0] = delay
    assert np.flatnonzero(run("mkz_2017", (1, 0, 0), 0.5, cars=cars)[:, 0, X])[0] == delay


def test_a_stopped_car_stays_put_and_a_reset_one_is_as_new():
    cars = varied_cars(50)
    assert cars.factors.std(axis=0).min() > 0.01 and set(cars.delay_steps) == {0, 1, 2}
    run("mkz_2017", (0, 0.3, 0), 0.5, 20, cars)
    cars.stop(np.ones(50, bool))
    assert not run("mkz_2017", (0, 0, 0), 1, cars=cars)[..., :GEAR].any()
    for index in range(50):
        cars.reset(index, None)
    np.testing.assert_equal(cars, Cars.empty(50))


@pytest.mark.parametrize("factor", range(len(LOW_FACTORS)))
def test_each_factor_changes_the_drive(factor):
    cars, controls = Cars.empty(2), iter([(0.7, 0.2, 0)] * 40 + [(0, 0, 0.5)] * 20)
    cars.factors[1, factor] = HIGH_FACTORS[factor]
    track = run("mkz_2017", lambda _: next(controls), 6, cars=cars)
    assert np.linalg.norm(track[-1, 0, :2] - track[-1, 1, :2]) > 0.05


@both_cars
@pytest.mark.parametrize("speed", [3.0, 6.0, 14.0, 25.0])
def test_a_controller_with_no_memory_holds_its_speed_in_any_varied_car(name, speed):
    throttle = holding_throttle(load_car(name).physics, speed, 0)
    track = run(
        name,
        lambda now: np.outer(np.clip(throttle + 0.15 * (speed - now), 0, 1), (1, 0, 0)),
        20,
        speed,
        varied_cars(50),
    )
    assert np.abs(track[100:, :, SPEED] - speed).max() < 0.7


def real_logs(data, pattern):
    return [read_log(path) for path in sorted((data / "car").glob(f"{pattern}.csv"))]


@pytest.mark.parametrize(
    ("pattern", "is_fitted", "n_logs", "most_m"),
    [
        ("mkz_2017-town-*", False, 5, 0.25),
        ("mkz_2017-by-hand", True, 1, 0.5),
        ("mkz_2020-*", True, 4, 0.9),
        ("mkz_2020-*", False, 1, 1.6),  # much of this run goes down a hill, and our road is level
    ],
)
def test_each_real_drive_is_replayed_closely(data, pattern, is_fitted, n_logs, most_m):
    car = load_car(pattern[:8])
    logs = [log for log in real_logs(data, pattern) if (log.name in car.fitted_to) == is_fitted]
    assert len(logs) == n_logs
    assert max(mean_errors(predict(car.physics, log, stride=5))["error_3s_m"] for log in logs) < most_m


@pytest.mark.parametrize("pattern", ["mkz_2017-town-1", "mkz_2017-by-hand", "mkz_2020-*"])
def test_the_variation_in_training_covers_the_real_car(data, pattern):
    """After 3 s, the real car is neither farther nor nearer than all varied ones, and has not turned more or less."""
    physics, draws = load_car(pattern[:8]).physics, varied_cars(20).factors
    draws[:2, :3] = [  # the liveliest drivetrain of the ranges, and the dullest
        (LOW_FACTORS[MASS], HIGH_FACTORS[TORQUE], LOW_FACTORS[ENGINE_BRAKING]),
        (LOW_FACTORS[MASS], LOW_FACTORS[TORQUE], HIGH_FACTORS[ENGINE_BRAKING]),
    ]
    for log in real_logs(data, pattern):
        replays = [predict(physics, log, (3.0,), len(log.t) // 100, factors) for factors in draws]
        starts, ends = replays[0].starts, np.array([replays[0].real, *(each.ours for each in replays)])[:, :, 0]
        distance_m = np.hypot(ends[..., X] - log.x[starts], ends[..., Y] - log.y[starts])
        # The margin in yaw is for the small corrections of steering that the logs round away or omit.
        for (real, *ours), margin in ((distance_m, 0.0), (ends[..., YAW], 0.03)):
            is_covered = (np.min(ours, axis=0) - margin <= real) & (real <= np.max(ours, axis=0) + margin)
            assert is_covered.mean() >= 0.85, log.name


def test_a_replay_uses_nothing_after_its_start_but_the_controls(data):
    (log,), physics = real_logs(data, "mkz_2017-by-hand"), load_car("mkz_2017").physics
    is_later = np.arange(len(log.t)) > 400
    other = log._replace(**{key: getattr(log, key) + is_later for key in ("x", "y", "yaw", "speed", "gear")})
    ours, others = predict(physics, log).ours, predict(physics, other).ours
    np.testing.assert_array_equal(ours[:401], others[:401])
    assert (ours[401:] != others[401:]).any(axis=(1, 2)).all()


def test_the_replay_is_the_car_of_the_embedded_world():
    env, rows = manege.make_env("carla", car="mkz_2020", vary_dynamics=False), []
    env.reset(seed=0)
    state = env.unwrapped.simulator.world.state
    for step in range(45):
        rows.append([step / 10, *state.position[0, :2], state.yaw[0], np.hypot(*state.velocity[0])])
        gear = state.gear[0]
        env.step(np.array([0.5 if step < 35 else -0.2, 0.02]))
        rows[-1] += [*state.control[0], gear]
    log = Log.from_rows("ours", rows)
    assert predict(load_car("mkz_2020").physics, log).errors_m.max() < 1e-6
    assert predict(load_car("mkz_2017").physics, log).errors_m.max() > 0.5


def test_the_benchmark_writes_the_errors_and_a_plot(data, root, tmp_path, capsys):
    main = runpy.run_path(str(root / "benchmarks" / "car_replay.py"))["main"]
    logs, out = [str(data / "car" / f"mkz_2017-{name}.csv") for name in ("by-hand", "town-4")], tmp_path / "out.json"
    assert main([*logs, "missing.csv", "--car", "mkz_2017", "--json", str(out)]) == 2
    assert "missing.csv: it cannot be opened" in capsys.readouterr().err and not list(tmp_path.iterdir())
    assert main([*logs, "--car", "mkz_2017", "--json", str(out)]) == 0
    result = json.loads(out.read_text())
    hand, town = result["logs"]
    assert (hand["fitted"], town["fitted"], town["starts"]) == (True, False, 1462 - 30)
    assert 0 < result["error_1s_m"] < town["error_3s_m"] < result["error_3s_m"] < hand["error_3s_m"]
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
