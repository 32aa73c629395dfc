"""On one core: what features, masks, the reward and the wrappers add to a step of the football engine.

Eight environments play at random. The bare engine's share is timed within the same steps: it takes the actions, steps
or resets, and is read.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

import manege

from .timing import REPEATS, Row

CASES = (("academy_3_vs_1_with_keeper", 1), ("1_vs_1_easy", 2), ("11_vs_11_kaggle", 2))  # scenario, seats
N_ENVS, N_STEPS = 8, 40


class Stopwatch:
    seconds = 0.0

    def timed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = function(*arguments)
            self.seconds += time.perf_counter() - began
            return result

        return call


def measure(scenario: str, seats: int) -> Row:
    rng, whole, bare = np.random.default_rng(0), Stopwatch(), Stopwatch()
    venv = manege.make_vec_env("football", N_ENVS, seed=0, scenario=scenario, seats=seats)
    cast(Any, venv.unwrapped).run_in_threads = None
    for engine in venv.get_attr("engine"):
        engine.step, engine.reset = bare.timed(engine.step), bare.timed(engine.reset)
    if seats == 2:
        venv = manege.SeatedVecEnv(venv, lambda *_: rng.integers(19, size=N_ENVS))
    venv.reset()
    step, ours, theirs = whole.timed(venv.step), [], []
    for _ in range(REPEATS):
        whole.seconds = bare.seconds = 0.0
        for actions in rng.integers(19, size=(N_STEPS, N_ENVS)):
            step(actions)
        ours.append(N_STEPS * N_ENVS / whole.seconds)
        theirs.append(N_STEPS * N_ENVS / bare.seconds)
    venv.close()
    return Row(f"football, `{scenario}`", "the bare engine", "steps/s", ours, theirs)


def compare() -> Iterator[Row]:
    return (measure(*case) for case in CASES)
