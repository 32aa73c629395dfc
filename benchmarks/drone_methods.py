"""Catch rates of one trained planner: Visual Reaction's table of methods, and its sweeps of mobility and noise.

Every decision draws fresh candidates. The luck of one fixed set would not average out, and moves a small set's rate by
several points.
"""

import argparse
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

import manege

UNIFORM = {"algo.sampler": "uniform", "algo.n_candidates": 10_000}
METHODS: dict[str, dict[str, Any]] = {
    "learned sampler, 100": {},
    "learned sampler, 1": {"algo.n_candidates": 1},
    "uniform sampler, 10,000": UNIFORM,
    "uniform sampler, 100": {"algo.sampler": "uniform"},
    "cross-entropy sampler, 400": {"algo.sampler": "cross_entropy", "algo.n_candidates": 400},
    "current position, Kalman filter": UNIFORM | {"algo.forecast": "kalman"},
    "current position": UNIFORM | {"algo.forecast": "position"},
}
SWEPT = ("learned sampler, 100", "uniform sampler, 10,000", "expert")
SWEEPS = {"mobility": (1.0, 0.8, 0.6, 0.4, 0.2), "movement_noise": (0.0, 0.01, 0.05, 0.1, 0.15)}  # the default first


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", default=Path(__file__).parents[1] / "pretrained" / "mpc-drone")
    parser.add_argument("--episodes", type=int, default=1000)
    parser.add_argument("--plot", default="sweeps.png")
    arguments = parser.parse_args()
    policy = manege.load_policy(arguments.run)

    def catch_rate(method: str, **keys: float) -> list[float]:
        changes = METHODS.get(method, {}) | {f"env.{key}": value for key, value in keys.items()}
        player = policy if method in METHODS else method
        result = manege.run_evaluation(
            player, "drone", changes=changes, episodes=arguments.episodes, deterministic=False
        )
        mean, (low, high) = (result["summary"]["success"][part] for part in ("mean", "ci95"))
        print(
            f"{method:32} {mean:.1%} [{100 * low:.1f}, {100 * high:.1f}]", *changes.items() if keys else (), flush=True
        )
        return [100 * mean, 100 * low, 100 * high]

    usual = {method: catch_rate(method) for method in (*METHODS, "expert", "random")}
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    figure.suptitle(f"The embedded drone world: {arguments.episodes:,} throws in test rooms, with 95% intervals")
    for axes, (key, values) in zip(figure.subplots(1, 2, sharey=True), SWEEPS.items()):
        for method in SWEPT:
            means, lows, highs = zip(usual[method], *(catch_rate(method, **{key: value}) for value in values[1:]))
            axes.plot(values, means, "o-", label=method)
            axes.fill_between(values, lows, highs, alpha=0.2)
        axes.set(xlabel=f"env.{key}", ylabel="caught, %", ylim=(0, 100))
        axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(arguments.plot, dpi=100)


if __name__ == "__main__":
    main()
