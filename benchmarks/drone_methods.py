"""Catch rates of one trained planner: a table of methods, and Visual Reaction's sweeps of mobility and noise.

The learned sampler plays as in `evaluate.py`, so one candidate is its mean. The other samplers draw fresh candidates in
every decision, since the luck of one fixed set would not average out.
"""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import manege
from manege.agents.tasks.drone.problem import Catching, Intercepting

UNIFORM = {"algo.sampler": "uniform"}
PUBLISHED = UNIFORM | {"algo.n_candidates": 1000, "algo.horizon": 3}
FULL, ONE = "learned sampler, 100", "learned sampler, 1"
# Each method's keys, and the problem that takes the place of the run's own.
METHODS: dict[str, tuple[dict[str, Any], Any]] = {
    FULL: ({}, None),
    ONE: ({"algo.n_candidates": 1}, None),
    "uniform sampler, 100": (UNIFORM, None),
    "cross-entropy sampler, 400": ({"algo.sampler": "cross_entropy", "algo.n_candidates": 400}, None),
    "no spread": ({}, lambda space: Intercepting(space, cover=1e-9)),
    "no chance of room": ({}, lambda space: Intercepting(space, room_weight=0)),
    "the published cost, uniform 1,000": (PUBLISHED, Catching),
    "the same, Kalman filter": (PUBLISHED | {"algo.forecast": "kalman"}, Catching),
    "the same, current position": (PUBLISHED | {"algo.forecast": "position"}, Catching),
    "uniform, 100, Kalman filter": (UNIFORM | {"algo.forecast": "kalman"}, None),
    "uniform, 100, current position": (UNIFORM | {"algo.forecast": "position"}, None),
}
SWEPT = (FULL, ONE, "expert")
SWEEPS = {"mobility": (1.0, 0.8, 0.6, 0.4, 0.2), "movement_noise": (0.0, 0.05, 0.1, 0.15)}  # the default first


def play(run: Path, method: str, episodes: int, **keys: float) -> dict[str, Any]:
    changes, make_problem = METHODS.get(method, ({}, None))
    player: Any = manege.load_policy(run).changed(changes) if method in METHODS else method
    if make_problem:
        player.model.policy.problem = make_problem(player.model.action_space)
    env_keys, is_fixed = {f"env.{key}": value for key, value in keys.items()}, "algo.sampler" not in changes
    return manege.run_evaluation(player, "drone", changes=env_keys, episodes=episodes, deterministic=is_fixed)


def percent(mean: float, interval: list[float]) -> str:
    return f"{100 * mean:5.1f} [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]"


def compare(run: Path, methods: tuple[str, ...], episodes: int, **keys: float) -> dict[str, list[float]]:
    """Print each method's rate, and its paired difference from the first. Return the rates with their intervals."""
    rates, first = {}, None
    for method in methods:
        result = play(run, method, episodes, **keys)
        first, success = first or result, result["summary"]["success"]
        line = f"{method:34} {percent(success['mean'], success['ci95'])}"
        if result is not first:
            figures = manege.compare_results(result, first)["measures"]["success"]
            line += f"  difference {percent(figures['difference'], figures['difference_ci95'])}"
        print(line, *(f"{key}={value}" for key, value in keys.items()), flush=True)
        rates[method] = [100 * value for value in (success["mean"], *success["ci95"])]
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default=Path(__file__).parents[1] / "pretrained" / "mpc-drone")
    parser.add_argument("--episodes", type=int, default=1000, help="throws for each row of the table")
    parser.add_argument("--sweep-episodes", type=int, default=200, help="throws for each further point of the sweeps")
    parser.add_argument("--plot", default="sweeps.png")
    arguments = parser.parse_args()

    usual = compare(arguments.run, (*METHODS, "expert", "random"), arguments.episodes)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle("The embedded drone world: throws in test rooms, with 95% intervals")
    for axes, (key, values) in zip(figure.subplots(1, 2, sharey=True), SWEEPS.items()):
        points = [compare(arguments.run, SWEPT, arguments.sweep_episodes, **{key: value}) for value in values[1:]]
        for method in SWEPT:
            means, lows, highs = zip(*(point[method] for point in (usual, *points)))
            axes.plot(values, means, "o-", label=method)
            axes.fill_between(values, lows, highs, alpha=0.2)
        axes.set(xlabel=f"env.{key}", ylabel="caught, %", ylim=(0, 101))
        axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(arguments.plot, dpi=100)


if __name__ == "__main__":
    main()
