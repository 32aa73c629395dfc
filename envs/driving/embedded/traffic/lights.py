"""Traffic lights with CARLA's default timing: the lights of a junction take turns."""

from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined, kernel
from ...map.stop_lines import StopLines
from ...world import STEP_S, Lights
from .dice import hashed
from .records import record_type, table

GREEN_STEPS, YELLOW_STEPS, ALL_RED_STEPS = (round(seconds / STEP_S) for seconds in (10, 3, 2))
PHASE_STEPS = GREEN_STEPS + YELLOW_STEPS + ALL_RED_STEPS
LINE = record_type(group=np.int32, phase=np.int16, n_phases=np.int8, is_light=np.bool_)  # as in `StopLines`


class LightTimers(NamedTuple):
    """Each light's position in its cycle, in steps. The arrays are shaped like those of `Lights`."""

    since_green: np.ndarray
    cycle: np.ndarray


class TownLights(NamedTuple):
    shown: Lights
    timers: LightTimers
    lines: np.ndarray  # (n_towns, n_lines) of `LINE`
    n_lines: np.ndarray  # (n_towns,)


def build_lights(shown: Lights, lines: StopLines) -> TownLights:
    shape, n_lines = shown.is_red.shape, np.diff(lines.first)
    records = table(LINE, (len(n_lines), shape[1]))
    for name in ("group", "phase", "n_phases", "is_light"):
        records[name][np.arange(shape[1]) < n_lines[:, None]] = getattr(lines, name)
    return TownLights(shown, LightTimers(np.zeros(shape, np.int32), np.ones(shape, np.int32)), records, n_lines)


@inlined
def start_lights(lights: TownLights, i: int, town: int, salt: int) -> None:
    """Start each junction at a random point of its cycle."""
    for index in range(lights.lines.shape[1]):
        line, since_green, cycle = lights.lines[town, index], 0, 1
        if line.is_light:
            cycle = line.n_phases * PHASE_STEPS
            since_green = int(hashed(salt + line.group) * cycle) - line.phase * PHASE_STEPS
        lights.timers.since_green[i, index], lights.timers.cycle[i, index] = (
            since_green + cycle * (since_green < 0),
            cycle,
        )
    _show(lights.timers, lights.shown, i, lights.lines.shape[1])


@inlined
def advance_lights(lights: TownLights, i: int, town: int) -> None:
    timers = lights.timers
    for line in range(lights.n_lines[town]):
        since_green = timers.since_green[i, line] + 1
        timers.since_green[i, line] = since_green if since_green < timers.cycle[i, line] else 0
    _show(timers, lights.shown, i, lights.n_lines[town])


@inlined
def _show(timers: LightTimers, shown: Lights, i: int, n_lines: int) -> None:
    for line in range(n_lines):
        since_green = timers.since_green[i, line]
        shown.is_red[i, line] = since_green >= GREEN_STEPS + YELLOW_STEPS
        shown.is_yellow[i, line] = (since_green >= GREEN_STEPS) & (since_green < GREEN_STEPS + YELLOW_STEPS)


@kernel
def show_all_lights(timers: LightTimers, shown: Lights) -> None:
    for i in range(len(timers.cycle)):
        _show(timers, shown, i, timers.cycle.shape[1])
