"""Traffic lights with CARLA's default timing: the lights of a junction take turns."""

from typing import NamedTuple

import numpy as np

from ...map.stop_lines import StopLines
from ...world import STEP_S, Lights

GREEN_STEPS, YELLOW_STEPS, ALL_RED_STEPS = (round(seconds / STEP_S) for seconds in (10, 3, 2))
PHASE_STEPS = GREEN_STEPS + YELLOW_STEPS + ALL_RED_STEPS


class LightTimers(NamedTuple):
    """Each light's position in its cycle, in steps. The arrays are shaped like those of `Lights`."""

    since_green: np.ndarray
    cycle: np.ndarray

    @classmethod
    def empty(cls, lights: Lights) -> "LightTimers":
        return cls(np.zeros(lights.is_red.shape, np.int64), np.ones(lights.is_red.shape, np.int64))

    def start(self, index: int, lines: StopLines, town: int, rng: np.random.Generator) -> None:
        """Start each junction at a random point of its cycle."""
        rows = lines.of_town(town)
        group, cycle = lines.group[rows], lines.n_phases[rows] * PHASE_STEPS
        elapsed = rng.integers(2**31, size=len(group))[group] - lines.phase[rows] * PHASE_STEPS
        self.since_green[index], self.cycle[index] = 0, 1
        self.since_green[index, : len(group)] = elapsed % cycle * lines.is_light[rows]
        self.cycle[index, : len(group)] = np.where(lines.is_light[rows], cycle, 1)

    def advance(self) -> None:
        self.since_green[:] += 1
        self.since_green[self.since_green >= self.cycle] = 0

    def show(self, lights: Lights) -> None:
        lights.is_red[:] = self.since_green >= GREEN_STEPS + YELLOW_STEPS
        lights.is_yellow[:] = (self.since_green >= GREEN_STEPS) & ~lights.is_red
