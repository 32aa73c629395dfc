"""Leo's falls until it walks, with no curriculum and with three kinds of one: a table, and `falls.png`.

Started again, it goes on. Start it once for each core that it may have.
"""

import argparse
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import manege
from manege.training.runs.metrics import Row, read_rows

CONDITIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no curriculum": ("no_curriculum", {}),
    "three stages": ("default", {}),
    "two stages": ("two_stages", {}),
    "three stages, not reassessed": ("default", {"algo.curriculum.stages.2.reassess": False}),
}
KEYS = {"algo.curriculum.stop": True, "run.eval_every": 0, "run.video_every": 0, "run.wandb": "off"}


def is_finished(run: Path) -> bool:
    return (run / "status.json").exists() and json.loads((run / "status.json").read_text())["status"] == "finished"


def train(run: Path, preset: str, changes: dict[str, Any]) -> None:
    """Unless another process has the run. The lock also covers the choice between starting and resuming it."""
    run.parent.mkdir(parents=True, exist_ok=True)
    with suppress(filelock.Timeout), filelock.FileLock(run.with_name(f".{run.name}.lock"), timeout=0):
        if not (run / "config.yaml").exists():
            manege.run_training("ddpg_curriculum", "leo", preset=preset, changes=KEYS | changes, run_dir=run)
        elif not is_finished(run):
            manege.run_training(resume=run)


def mean_and_half_width(values: list[float]) -> tuple[float, float]:
    """Of Student's 95% interval."""
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def report(runs: dict[str, list[list[Row]]], picture: Path) -> None:
    """A run that missed the target counts with all its falls, and is marked."""
    figure = Figure(figsize=(10, 3.6), layout="constrained")
    figure.suptitle("Leo in MuJoCo: falls in training until it walks (x: it never did)")
    curves, bars = figure.subplots(1, 2)
    for index, (name, seeds) in enumerate(runs.items()):
        falls, reached = ([rows[-1][f"curriculum/{key}"] for rows in seeds] for key in ("damage", "reached"))
        mean, half = mean_and_half_width(falls)
        each = ", ".join(f"{count:,}{'' if ok else '+'}" for count, ok in zip(falls, reached))
        steps = np.mean([rows[-1]["global_step"] for rows in seeds])
        print(f"{name:30} {mean:,.0f} [{mean - half:,.0f}, {mean + half:,.0f}]; {each}; {steps:,.0f} steps")
        bars.errorbar(mean, index, xerr=half, fmt="s", color=f"C{index}", capsize=4)
        for rows, count, ok in zip(seeds, falls, reached):
            points = [(row["global_step"], row["curriculum/damage"]) for row in rows]
            curves.plot(*zip(*points), f"C{index}", marker="o" if ok else "x", markevery=[-1], linewidth=1)
            bars.plot(count, index + 0.2, f"C{index}{'.' if ok else 'x'}")
    curves.set(xlabel="steps", ylabel="falls")
    bars.set(xlabel="falls: each seed, and the mean with its 95% interval", yticks=range(len(runs)), yticklabels=runs)
    bars.invert_yaxis()
    figure.savefig(picture, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/leo-falls"))
    parser.add_argument("--seeds", type=int, default=5)
    arguments = parser.parse_args()
    runs: dict[str, list[Path]] = {name: [] for name in CONDITIONS}
    for seed in range(arguments.seeds):
        for name, (preset, changes) in CONDITIONS.items():
            runs[name].append(run := arguments.folder / f"{name.replace(',', '').replace(' ', '-')}-{seed}")
            train(run, preset, changes | {"run.seed": seed})
    if all(is_finished(run) for seeds in runs.values() for run in seeds):
        rows = {name: [read_rows(run / "metrics.jsonl") for run in seeds] for name, seeds in runs.items()}
        report(rows, arguments.folder / "falls.png")


if __name__ == "__main__":
    main()
