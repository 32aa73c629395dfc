"""Time and memory at ten times the environments, the town or the demonstrations, for each unit of the work.

The work is counted in environments, metres of road and steps: ten times the blocks or the episodes hold more than
ten times as much. Memory is the peak of what Python and NumPy allocate.
"""

import tempfile
import tracemalloc
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

import manege
from manege.envs.driving.map.generator import TownGenerator

from .timing import Row, seconds, stepping

REPEATS, TOWNS = 3, count()


def drive(n_envs: int) -> None:
    stepping(manege.make_vec_env("carla", n_envs, seed=0, town="train-0"), 100)()


class LongTown(TownGenerator):
    """Four streets of this many blocks, with their cross streets."""

    def __init__(self, n_blocks: int) -> None:
        self.n_blocks = n_blocks
        super().__init__(np.random.default_rng(0))

    def _place_nodes(self) -> dict[tuple[int, int], complex]:
        return {(x, y): 100 * complex(x, y) for x in range(4) for y in range(self.n_blocks + 1)}


@cache
def town_text(n_blocks: int) -> str:
    return LongTown(n_blocks).draw()


def road_metres(n_blocks: int) -> float:
    return sum(float(road.attrib["length"]) for road in ElementTree.fromstring(town_text(n_blocks)).iter("road"))


def load_town(folder: str, n_blocks: int) -> None:
    """Under a new name each time, so that no cache serves it."""
    path = Path(folder) / f"town-{next(TOWNS)}.xodr"
    path.write_text(town_text(n_blocks))
    stepping(manege.make_vec_env("carla", 8, seed=0, town=str(path)), 50)()


def recorded_steps(folder: str, n_episodes: int) -> int:
    return len(manege.Demonstrations(f"{folder}/demos-{n_episodes}"))


def read_demonstrations(folder: str, n_episodes: int) -> None:
    demonstrations = manege.Demonstrations(f"{folder}/demos-{n_episodes}")
    for rows in np.array_split(np.random.permutation(len(demonstrations)), len(demonstrations) // 256):
        demonstrations.read(rows)


def peak_mb(work: Callable[[], Any]) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def compare() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for n_episodes in (8, 80):
            manege.run_evaluation("expert", "carla", episodes=n_episodes, record=f"{folder}/demos-{n_episodes}")
        cases: dict[str, tuple[Callable[[int], None], int, Callable[[int], float]]] = {
            "environments": (drive, 64, float),
            "town": (partial(load_town, folder), 3, road_metres),
            "demonstrations": (partial(read_demonstrations, folder), 8, partial(recorded_steps, folder)),
        }
        for name, (work, size, amount) in cases.items():
            growth = amount(10 * size) / amount(size)
            work(10 * size)
            work(size)
            for measure, what, unit in ((seconds, "time", "s"), (peak_mb, "memory", "MB")):
                repeats = range(REPEATS if measure is seconds else 1)  # allocations do not vary
                large, small = zip(*([measure(partial(work, n)) for n in (10 * size, size)] for _ in repeats))
                scaled, peer = [growth * value for value in small], f"the small case, times {growth:.3g}"
                yield Row(f"{what} at ten times the {name}", peer, unit, list(large), scaled, False)
