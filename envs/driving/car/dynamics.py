"""How a car moves: a small version of the PhysX vehicle that CARLA 0.9 simulates.

An engine with inertia and damping drives the wheels through a slipping clutch and an automatic gearbox. The steering is
a bicycle model whose yaw rate and slip angle lag with speed. Every lag is integrated implicitly, so the model is stable
at any speed. The road is level, and no car reverses.
"""

import math
from typing import NamedTuple

import numpy as np

from ...common.compiling import compiled, inlined, kernel
from .parameters import Physics

MAX_SUBSTEP_S = 0.025
MAX_DELAY_STEPS = 2
RAD_S_PER_RPM = math.tau / 60
LOCK_BLEND_MPS = 0.5  # the wheels lock one after another, over this range of speed

# The columns of `Cars.factors`, each of which multiplies some of the `Physics`, and their ranges in training.
MASS, TORQUE, ENGINE_BRAKING, BRAKING, SHIFT_POINTS, STEERING, CONTROL_RATES = range(7)
LOW_FACTORS = np.array([0.8, 0.88, 0.88, 0.7, 0.92, 0.8, 0.6])
HIGH_FACTORS = np.array([1.2, 1.12, 1.12, 1.3, 1.08, 1.2, 1.4])
FACTOR_RANGES = HIGH_FACTORS - LOW_FACTORS

# The columns of `Cars.internals`. The first three are the controls as far as they have moved. `GEAR` is the one that is
# engaged or being shifted into, and is 0 only in a car that has stood in neutral since it was spawned.
THROTTLE, STEER, BRAKE, ENGINE_RAD_S, GEAR, SINCE_SHIFT_S, YAW_RATE, SLIP_RAD = range(8)
AT_REST = np.array([0.0, 0.0, 0.0, 0.0, 1.0, 60.0, 0.0, 0.0])


class Cars(NamedTuple):
    """What differs between cars of the same `Physics`. A policy observes none of it but the speed and the gear."""

    factors: np.ndarray  # (n, 7)
    delay_steps: np.ndarray  # (n,) by which the controls arrive late
    recent_controls: np.ndarray  # (n, MAX_DELAY_STEPS + 1, 3), the newest first
    speed: np.ndarray  # (n,) m/s
    internals: np.ndarray  # (n, 8)

    @classmethod
    def empty(cls, n: int) -> "Cars":
        """Fitted cars, at rest in first gear."""
        return cls(
            factors=np.ones((n, len(LOW_FACTORS))),
            delay_steps=np.zeros(n, np.int64),
            recent_controls=np.zeros((n, MAX_DELAY_STEPS + 1, 3)),
            speed=np.zeros(n),
            internals=np.tile(AT_REST, (n, 1)),
        )

    def reset(self, index: int, rng: np.random.Generator | None) -> None:
        """Put one car at rest. Its dynamics are random with an `rng`, and otherwise the fitted ones."""
        self.factors[index] = 1.0 if rng is None else LOW_FACTORS + FACTOR_RANGES * rng.random(len(LOW_FACTORS))
        self.delay_steps[index] = 0 if rng is None else rng.integers(MAX_DELAY_STEPS + 1)
        self.recent_controls[index] = 0
        self.stop(index)

    def stop(self, index: int) -> None:
        self.speed[index], self.internals[index] = 0.0, AT_REST

    def cruise(self, physics: Physics, index: int, speed: float) -> None:
        """Set one car going straight at a steady speed, with the gear, engine speed and throttle for it."""
        self.stop(index)
        internals, gear = self.internals[index], cruising_gear(physics, speed)
        internals[GEAR], internals[THROTTLE] = gear, holding_throttle(physics, speed, gear)
        internals[ENGINE_RAD_S] = _steady_engine(physics, speed, gear)[0]
        self.speed[index], self.recent_controls[index] = speed, (internals[THROTTLE], 0, 0)


@inlined
def _interpolate(x: float, knots: tuple[float, ...], values: tuple[float, ...]) -> float:
    low = 0
    while low < len(knots) - 2 and x > knots[low + 1]:
        low += 1
    share = min(max((x - knots[low]) / (knots[low + 1] - knots[low]), 0.0), 1.0)
    return values[low] + share * (values[low + 1] - values[low])


@inlined
def _rad_per_m(physics: Physics, gear: int) -> float:
    """How far the gearbox turns the clutch for each metre driven."""
    return physics.gear_ratios[gear - 1] * physics.final_ratio / physics.wheel_radius_m


@inlined
def _road_load_mps2(physics: Physics, speed: float) -> float:
    return physics.rolling_mps2 + physics.drag_kg_per_m * speed**2 / physics.mass_kg


@inlined
def _steady_engine(physics: Physics, speed: float, gear: int) -> tuple[float, float]:
    """The engine's speed in rad/s, and the torque through the clutch in Nm, that keep a car at this speed."""
    rad_per_m = _rad_per_m(physics, gear)
    load_nm = physics.mass_kg * _road_load_mps2(physics, speed) / rad_per_m
    return rad_per_m * speed + load_nm / physics.clutch_strength, load_nm


@inlined
def cruising_gear(physics: Physics, speed: float) -> int:
    """The gear in which a car arrives at this speed, if it accelerates gently."""
    gear, upshift_rad_s = 1, physics.upshift_rpm * RAD_S_PER_RPM
    while gear < len(physics.gear_ratios) and _steady_engine(physics, speed, gear)[0] > upshift_rad_s:
        gear += 1
    return gear


@inlined
def holding_throttle(physics: Physics, speed: float, gear: int) -> float:
    """The throttle at which the fitted car keeps its speed. With `gear` 0, it is in its `cruising_gear`."""
    engine, load_nm = _steady_engine(physics, speed, gear if gear > 0 else cruising_gear(physics, speed))
    torque_nm = _interpolate(engine / RAD_S_PER_RPM, physics.torque_rpm, physics.torque_nm)
    relief_nm = (physics.damping_no_throttle - physics.damping_full_throttle) * engine
    return min((load_nm + physics.damping_no_throttle * engine) / (torque_nm + relief_nm), 1.0)


@inlined
def curvature(physics: Physics, speed: float, steer: float) -> float:
    """The curvature in 1/m of the path that a steady `steer` gives, while the tyres grip. Positive is to the right."""
    share = _interpolate(3.6 * speed, physics.steering_kmh, physics.steering_share)
    tangent = math.tan(min(math.radians(physics.max_steer_deg) * share * abs(steer), math.pi / 2))
    at_rear_axle = tangent / (physics.wheelbase_m + tangent * physics.track_m / 2)  # the angle is the inner wheel's
    return math.copysign(at_rear_axle / math.sqrt(1 + (physics.rear_axle_m * at_rear_axle) ** 2), steer)


@inlined
def _approach(value: float, target: float, rise: float, fall: float) -> float:
    """Move a control towards its target: by at most `rise` away from zero, and by at most `fall` towards it."""
    limit = rise if (target - value) * value >= 0 else fall
    return value + min(max(target - value, -limit), limit)


@inlined
def _shift(physics: Physics, factors: np.ndarray, internals: np.ndarray) -> None:
    """Start a shift if the engine turns too fast or too slowly."""
    if internals[SINCE_SHIFT_S] < max(physics.shift_interval_s, physics.shift_s):
        return
    gear, rpm = internals[GEAR], internals[ENGINE_RAD_S] / RAD_S_PER_RPM / factors[SHIFT_POINTS]
    if gear < len(physics.gear_ratios) and rpm > (physics.upshift_rpm if gear > 0 else physics.launch_rpm):
        internals[GEAR], internals[SINCE_SHIFT_S] = gear + 1, 0.0
    elif gear > 1 and rpm < physics.downshift_rpm:
        internals[GEAR], internals[SINCE_SHIFT_S] = gear - 1, 0.0


@inlined
def _roll(physics: Physics, factors: np.ndarray, internals: np.ndarray, speed: float, dt: float) -> float:
    """Advance the engine, and return the car's new speed."""
    gear, engine, brake = int(internals[GEAR]), internals[ENGINE_RAD_S], internals[BRAKE]
    internals[SINCE_SHIFT_S] += dt
    shifted = min(max((internals[SINCE_SHIFT_S] - physics.shift_s) / dt, 0.0), 1.0)  # the share of dt after the shift
    engaged = shifted if gear > 0 else 0.0
    throttle = internals[THROTTLE] * shifted  # the gearbox lifts the throttle while it shifts
    idle_damping = engaged * physics.damping_no_throttle * factors[ENGINE_BRAKING]
    idle_damping += (1 - engaged) * physics.damping_neutral
    damping = idle_damping + (physics.damping_full_throttle - idle_damping) * throttle
    torque = throttle * factors[TORQUE] * _interpolate(engine / RAD_S_PER_RPM, physics.torque_rpm, physics.torque_nm)

    # The logs show wheels that lock under a full brake, and none that lock under a tap: hence the cube.
    locked = min(max((physics.lock_speed_mps * brake**3 - speed) / LOCK_BLEND_MPS, 0.0), 1.0)
    resistance = factors[BRAKING] * ((1 - locked) * physics.brake_mps2 * brake + locked * physics.grip_mps2)
    resistance += _road_load_mps2(physics, speed) + (speed * internals[YAW_RATE]) ** 2 / physics.cornering_mps2

    # Backward Euler for the engine and the car together. The clutch's torque is `clutch` times its slip.
    clutch, rad_per_m = engaged * physics.clutch_strength, _rad_per_m(physics, max(gear, 1))
    stiffness = physics.engine_inertia_kgm2 / dt + damping + clutch
    engine_if_standing = (physics.engine_inertia_kgm2 / dt * engine + torque) / stiffness
    pull = (1 - locked) * clutch * rad_per_m / (physics.mass_kg * factors[MASS]) * dt
    speed = (speed + pull * engine_if_standing - resistance * dt) / (1 + pull * rad_per_m * (1 - clutch / stiffness))
    speed = max(speed, 0.0)
    engine = engine_if_standing + clutch / stiffness * rad_per_m * speed
    internals[ENGINE_RAD_S] = min(engine, physics.torque_rpm[-1] * RAD_S_PER_RPM)
    return speed


@inlined
def _turn(physics: Physics, factors: np.ndarray, internals: np.ndarray, speed: float, dt: float) -> None:
    """Advance the yaw rate and the slip angle. Both axles slip alike, as PhysX's tyres stiffen with their load."""
    most = physics.grip_mps2 / max(speed**2, 1e-6)
    bend = min(max(factors[STEERING] * curvature(physics, speed, internals[STEER]), -most), most)
    response, cornering = physics.yaw_response_mps2 * dt, physics.cornering_mps2 * dt
    internals[YAW_RATE] = speed * (internals[YAW_RATE] + response * bend) / (speed + response)
    rolling_slip = math.asin(min(max(physics.rear_axle_m * bend, -1.0), 1.0))
    drifted_slip = internals[SLIP_RAD] - internals[YAW_RATE] * dt
    internals[SLIP_RAD] = (speed * drifted_slip + cornering * rolling_slip) / (speed + cornering)


@inlined
def _advance(
    physics: Physics,
    factors: np.ndarray,
    internals: np.ndarray,
    speed: float,
    yaw: float,
    control: np.ndarray,
    seconds: float,
    may_shift: bool,
) -> tuple[float, float, float, float]:
    """Advance one car's `internals`. Return its new speed and yaw, and how far it moved in x and y."""
    n_substeps = math.ceil(seconds / MAX_SUBSTEP_S - 1e-6)
    x = y = 0.0
    for _ in range(n_substeps):
        dt = seconds / n_substeps
        rate = factors[CONTROL_RATES] * dt
        for pedal in (THROTTLE, BRAKE):
            rise, fall = physics.pedal_rise_per_s * rate, physics.pedal_fall_per_s * rate
            internals[pedal] = _approach(internals[pedal], control[pedal], rise, fall)
        rise, fall = physics.steer_rise_per_s * rate, physics.steer_fall_per_s * rate
        internals[STEER] = _approach(internals[STEER], control[STEER], rise, fall)
        if may_shift:
            _shift(physics, factors, internals)
        before, speed = speed, _roll(physics, factors, internals, speed, dt)
        _turn(physics, factors, internals, speed, dt)
        distance, turn = (before + speed) / 2 * dt, internals[YAW_RATE] * dt
        course = yaw + internals[SLIP_RAD] + turn / 2
        x, y, yaw = x + distance * math.cos(course), y + distance * math.sin(course), yaw + turn
    return speed, yaw, x, y


@compiled
def drive(
    physics: Physics,
    cars: Cars,
    controls: np.ndarray,
    seconds: float | np.ndarray,
    position: np.ndarray,
    yaw: np.ndarray,
    velocity: np.ndarray,
    gear: np.ndarray,
) -> None:
    """Call `drive_car` for every car. `seconds` is one number, or one for each car."""
    durations = np.zeros(len(controls)) + seconds
    for i in range(len(controls)):
        drive_car(i, physics, cars, controls, durations[i], position, yaw, velocity, gear)


@inlined
def drive_car(
    i: int,
    physics: Physics,
    cars: Cars,
    controls: np.ndarray,
    seconds: float,
    position: np.ndarray,
    yaw: np.ndarray,
    velocity: np.ndarray,
    gear: np.ndarray,
) -> None:
    """Move car i under its (throttle, steer, brake), updating its rows of `cars` and of the last four arrays.

    `velocity` is forwards and to the right, and `gear` is 0 in neutral.
    """
    internals, recent = cars.internals[i], cars.recent_controls[i]
    for pedal in range(3):
        for age in range(MAX_DELAY_STEPS, 0, -1):
            recent[age, pedal] = recent[age - 1, pedal]
        recent[0, pedal] = controls[i, pedal]
    control = recent[cars.delay_steps[i]]
    speed, yaw[i], x, y = _advance(physics, cars.factors[i], internals, cars.speed[i], yaw[i], control, seconds, True)
    cars.speed[i] = speed
    position[i, 0] += x
    position[i, 1] += y
    velocity[i, 0], velocity[i, 1] = speed * math.cos(internals[SLIP_RAD]), speed * math.sin(internals[SLIP_RAD])
    gear[i] = internals[GEAR] if internals[SINCE_SHIFT_S] > physics.shift_s else 0.0


@kernel
def follow(physics: Physics, cars: Cars, seconds: np.ndarray, controls: np.ndarray, gears: np.ndarray) -> None:
    """Estimate the `internals` at each row of a logged drive, from the rows up to that one.

    `cars` has a car for each row, with the logged speed, and the first one's internals are given. Each next one's come
    from driving for `seconds` under `controls`. The gearbox does as `gears` says, and decides for itself at a NaN.
    """
    middle_rad_s = (physics.upshift_rpm + physics.downshift_rpm) / 2 * RAD_S_PER_RPM
    top_gear = len(physics.gear_ratios)
    for row in range(1, len(gears)):
        internals, before = cars.internals[row], row - 1
        for column in range(len(internals)):
            internals[column] = cars.internals[before, column]
        may_shift = math.isnan(gears[row]) or (gears[row] == 0 and internals[GEAR] == 0)
        _advance(
            physics, cars.factors[row], internals, cars.speed[before], 0.0, controls[before], seconds[before], may_shift
        )
        if gears[row] > 0:
            internals[GEAR] = min(gears[row], top_gear)
            internals[SINCE_SHIFT_S] = max(internals[SINCE_SHIFT_S], physics.shift_s)
        elif gears[row] == 0 and gears[before] > 0:  # a shift began between the rows; the engine shows which way
            step = 1 if internals[ENGINE_RAD_S] > middle_rad_s else -1
            internals[GEAR] = min(max(internals[GEAR] + step, 1), top_gear)
            internals[SINCE_SHIFT_S] = min(seconds[before], physics.shift_s) / 2
