"""Logging a server's car through manoeuvres on a flat, open pad. The logs can check or refit the embedded car."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..car.logs import Log
from ..map.opendrive.writer import LaneSpec, MapWriter, Pose
from ..route import Command, Route
from ..settings import DrivingSettings
from ..world import STEP_S, World
from .world import CarlaWorld

PAD_LENGTH_M, PAD_LANE_M, PAD_LANES_EACH_WAY = 1200.0, 10.0, 6
START_M = 60.0  # from the pad's edge, so that the car has room to circle
STANDING_MPS = 0.05
# Steering for each speed in m/s. Each gives a Lincoln about 4 m/s2 sideways, well within its grip.
STEER_AT_SPEED = {3: 0.8, 6: 0.35, 10: 0.14, 15: 0.07, 22: 0.035}

Control = tuple[float, float, float]  # throttle, steer and brake
Speedometer = Callable[[], float]


def _hold(seconds: float, throttle: float = 0.0, brake: float = 0.0) -> Iterator[Control]:
    yield from [(throttle, 0.0, brake)] * round(seconds / STEP_S)


def _accelerate(speed: Speedometer, to_mps: float, throttle: float) -> Iterator[Control]:
    for control in _hold(20.0, throttle):
        if speed() >= to_mps:
            return
        yield control


def _stop(speed: Speedometer, brake: float) -> Iterator[Control]:
    for control in _hold(15.0, brake=brake):
        if speed() < STANDING_MPS:
            break
        yield control
    yield from _hold(1.0, brake=brake)


def _throttle_steps(speed: Speedometer) -> Iterator[Control]:
    for throttle in (0.2, 0.3, 0.4, 0.5, 0.6, 0.4, 0.2):
        yield from _hold(5.0, throttle)


def _coasting(speed: Speedometer) -> Iterator[Control]:
    """Up through the gears at full throttle, and down again with no pedal."""
    yield from _accelerate(speed, 25.0, throttle=1.0)
    yield from _stop(speed, brake=0.0)


def _braking(speed: Speedometer) -> Iterator[Control]:
    for from_mps, brake in ((12.0, 0.1), (12.0, 0.3), (12.0, 0.6), (5.0, 1.0), (18.0, 1.0)):
        yield from _accelerate(speed, from_mps, throttle=0.85)
        yield from _stop(speed, brake)


def _steering(speed: Speedometer, at_mps: float, steer: float) -> Iterator[Control]:
    """Two lane changes, a hard one and a gentle one. Each ends on the heading and the line that it began with."""
    yield from _accelerate(speed, at_mps, throttle=0.85)
    for share in (1, -1, -1, 1, 0, -0.5, 0.5, 0.5, -0.5, 0):
        for _ in range(round(1.0 / STEP_S)):
            yield min(max(0.5 + 0.3 * (at_mps - speed()), 0.0), 1.0), share * steer, 0.0


MANOEUVRES: dict[str, Callable[[Speedometer], Iterator[Control]]] = {
    "throttle": _throttle_steps,
    "coasting": _coasting,
    "braking": _braking,
    **{f"steering-{mps}": partial(_steering, at_mps=mps, steer=steer) for mps, steer in STEER_AT_SPEED.items()},
}


def record_manoeuvres(keys: dict[str, Any]) -> list[Log]:
    """Load the pad on the server that the `env.*` keys name, and return a log of each of `MANOEUVRES`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pad.xodr")
        path.write_text(_pad())
        world = CarlaWorld(DrivingSettings.model_validate(keys | {"town": path}))
    with closing(world):
        return [_record(world, name) for name in MANOEUVRES]


def _pad() -> str:
    writer, lanes = MapWriter("pad"), range(-PAD_LANES_EACH_WAY, PAD_LANES_EACH_WAY + 1)
    specs = [LaneSpec(lane, "driving" if lane else "none", PAD_LANE_M) for lane in lanes]
    writer.add_road("1", (Pose(0, 1), Pose(PAD_LENGTH_M, 1)), [], specs)
    return writer.text()


def _record(world: World, name: str) -> Log:
    start = Route(np.array([[START_M, PAD_LANE_M / 2, 0.0]]), 0.0, 0, 0, np.array([Command.FOLLOW]))
    world.place(0, 0, start, np.random.default_rng(0))
    state, rows = world.state, list[tuple[float, ...]]()

    def speed() -> float:
        return float(np.hypot(*state.velocity[0]))

    for control in MANOEUVRES[name](speed):
        rows.append((len(rows) * STEP_S, *state.position[0, :2], state.yaw[0], speed(), *control, state.gear[0]))
        world.advance(np.array([control]))
        if state.collided[0]:
            raise RuntimeError(f"the car hit something after {len(rows) * STEP_S:.0f} s of the manoeuvre {name}")
    return Log.from_rows(f"{name}.csv", rows)
