"""Traffic lights with CARLA's default timing: the lights of a junction take turns."""

from typing import NamedTuple

import numpy as np

from ....common.compiling import inlined, kernel
from ...map.stop_lines import StopLines
from ...world import STEP_S, Lights
from .dice import hashed

GREEN_STEPS, YELLOW_STEPS, ALL_RED_STEPS = (round(seconds / STEP_S) for seconds in (10, 3, 2))
PHASE_STEPS = GREEN_STEPS + YELLOW_STEPS + ALL_RED_STEPS


class LightTimers(NamedTuple):
    """Each light's position in its cycle, in steps. The arrays are shaped like those of `Lights`."""

    since_green: np.ndarray
    cycle: np.ndarray

    @classmethod
    def empty(cls, lights: Lights) -> "LightTimers":
        return cls(np.zeros(lights.is_red.shape, np.int32), np.ones(lights.is_red.shape, np.int32))


@inlined
def start_lights(timers: LightTimers, lights: Lights, lines: StopLines, i: int, town: int, seed: int) -> None:
    """Start each junction at a random point of its cycle."""
    for local in range(timers.cycle.shape[1]):
        line, since_green, cycle = lines.first[town] + local, 0, 1
        if line < lines.first[town + 1] and lines.is_light[line]:
            cycle = lines.n_phases[line] * PHASE_STEPS
            since_green = (int(hashed(seed + lines.group[line]) * cycle) - lines.phase[line] * PHASE_STEPS) % cycle
        timers.since_green[i, local], timers.cycle[i, local] = since_green, cycle
    show_lights(timers, lights, i, timers.cycle.shape[1])


@inlined
def advance_lights(timers: LightTimers, lights: Lights, i: int, n_lines: int) -> None:
    for line in range(n_lines):
        since_green = timers.since_green[i, line] + 1
        timers.since_green[i, line] = since_green if since_green < timers.cycle[i, line] else 0
    show_lights(timers, lights, i, n_lines)


@inlined
def show_lights(timers: LightTimers, lights: Lights, i: int, n_lines: int) -> None:
    for line in range(n_lines):
        since_green = timers.since_green[i, line]
        lights.is_red[i, line] = since_green >= GREEN_STEPS + YELLOW_STEPS
        lights.is_yellow[i, line] = (since_green >= GREEN_STEPS) & (since_green < GREEN_STEPS + YELLOW_STEPS)


@kernel
def show_all_lights(timers: LightTimers, lights: Lights) -> None:
    for i in range(len(timers.cycle)):
        show_lights(timers, lights, i, timers.cycle.shape[1])
