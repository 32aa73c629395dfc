"""On one core: the drone's world, with its frames and resets, and the planner's decisions, with their forecasts."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import stable_baselines3 as sb3

import manege

from .timing import Row, pair, rates, stepping
from .world import N_ENVS, pendulum

SHIPPED = Path(__file__).parents[2] / "pretrained" / "mpc-drone"
N_DECISIONS = 40


def deciding(player: Any) -> Callable[[], int]:
    observation, _ = manege.make_env("drone").reset(seed=0)
    return lambda: len([player.predict(observation, deterministic=True) for _ in range(N_DECISIONS)])


def compare() -> Iterator[Row]:
    for size, n_steps in ((64, 40), (300, 8)):
        venv = manege.make_vec_env("drone", N_ENVS, seed=0, image_size=size)
        yield Row(
            f"the drone, {size} px", "Pendulum in DummyVecEnv", "steps/s", *pair(stepping(venv, n_steps), pendulum())
        )
    policy = manege.load_policy(SHIPPED)
    players = {"100 learned": policy}
    for count in (10_000, 100_000):
        players[f"{count:,} uniform"] = policy.changed({"algo.sampler": "uniform", "algo.n_candidates": count})
    *ours, theirs = rates(
        *map(deciding, [*players.values(), sb3.A2C("MultiInputPolicy", policy.make_env(), device="cpu")])
    )
    for name, each in zip(players, ours):
        yield Row(f"planning, {name} candidates", "an action of SB3's CNN", "decisions/s", each, theirs)
