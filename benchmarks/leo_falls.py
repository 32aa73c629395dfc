"""Leo's falls until it walks, with no curriculum and with two kinds of one: a table, and `falls.png`.

Started again, it goes on. Start it once for each core that it may have.
"""

import argparse
import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
from matplotlib.figure import Figure
from scipy import stats

import manege
from manege.training.runs.metrics import Row, read_rows

# The recipe's own runs go on to their end, so that their policies can be tested. The others only count falls.
TO_THE_TARGET = {"algo.curriculum.stop": True, "run.steps": 200_000, "run.eval_every": 0}
CONDITIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "no_curriculum": ("no_curriculum", TO_THE_TARGET),
    "harness": ("default", {}),
    "three_stages": ("three_stages", TO_THE_TARGET),
}
KEYS = {"run.video_every": 0, "run.wandb": "off", "run.threads": 1, "run.log_every": 500}


def is_finished(run: Path) -> bool:
    return (run / "status.json").exists() and json.loads((run / "status.json").read_text())["status"] == "finished"


def train(run: Path, preset: str, changes: dict[str, Any]) -> None:
    """Unless another process has the run. The lock also covers the choice between starting and resuming it."""
    run.parent.mkdir(parents=True, exist_ok=True)
    with suppress(filelock.Timeout), filelock.FileLock(run.with_name(f".{run.name}.lock"), timeout=0):
        if not (run / "config.yaml").exists():
            began = time.process_time()
            manege.run_training("ddpg_curriculum", "leo", preset=preset, changes=KEYS | changes, run_dir=run)
            print(f"{run} took {time.process_time() - began:.0f} s of CPU.", flush=True)
        elif not is_finished(run):
            manege.run_training(resume=run)


def until_the_target(run: Path) -> list[Row]:
    rows = [row for row in read_rows(run / "metrics.jsonl") if "curriculum/damage" in row]
    for index, row in enumerate(rows):
        if row["curriculum/reached"]:
            return [*rows[:index], row | {"curriculum/damage": row["curriculum/damage_to_target"]}]
    return rows


def mean_and_half_width(values: list[float]) -> tuple[float, float]:
    """Of Student's 95% interval."""
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def saving(falls: list[float], control: list[float]) -> str:
    """The falls saved, with Welch's 95% interval, and their share of the control's, with a bootstrap's over seeds."""
    low, high = stats.ttest_ind(control, falls, equal_var=False).confidence_interval()

    def share(own: np.ndarray, others: np.ndarray, axis: int = -1) -> np.ndarray:
        return 1 - np.mean(own, axis) / np.mean(others, axis)

    least, most = stats.bootstrap((falls, control), share, rng=0).confidence_interval
    return (
        f"saves {np.mean(control) - np.mean(falls):,.0f} [{low:,.0f}, {high:,.0f}], "
        f"or {share(np.array(falls), np.array(control)):.0%} [{least:.0%}, {most:.0%}]"
    )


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
        print(f"{name:15} {mean:,.0f} [{mean - half:,.0f}, {mean + half:,.0f}]; {each}; {steps:,.0f} steps")
        if name != "no_curriculum" and "no_curriculum" in runs:
            print(f"{'':15} {saving(falls, [rows[-1]['curriculum/damage'] for rows in runs['no_curriculum']])}")
        if any(held := [[row["test/held"] for row in rows if "test/held" in row] for rows in seeds]):
            every, first, last = (np.concatenate([each[part] for each in held]) for part in np.s_[:, :5, -5:])
            print(
                f"{'':15} held in {np.mean(every > 0):.0%} of its tests, and for {every.mean():.0%} of their steps: "
                f"{first.mean():.0%} in the first five, and {last.mean():.0%} in the last five"
            )
        bars.errorbar(mean, index, xerr=half, fmt="s", color=f"C{index}", capsize=4)
        for rows, count, ok in zip(seeds, falls, reached):
            points = [(row["global_step"], row["curriculum/damage"]) for row in rows]
            curves.plot(*zip(*points), f"C{index}", marker="o" if ok else "x", markevery=[-1], linewidth=1)
            bars.plot(count, index + 0.2, f"C{index}{'.' if ok else 'x'}")
    curves.set(xlabel="steps", ylabel="falls")
    bars.set(xlabel="falls: each seed, and the mean with its 95% interval", yticks=range(len(runs)), yticklabels=runs)
    bars.set_xlim(left=0)
    bars.set_ylim(len(runs) - 0.5, -0.5)
    figure.savefig(picture, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/leo-falls"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    arguments = parser.parse_args()
    runs: dict[str, list[Path]] = {name: [] for name in arguments.conditions}
    for seed in range(arguments.seeds):
        for name in runs:
            preset, changes = CONDITIONS[name]
            runs[name].append(run := arguments.folder / name / f"seed-{seed}")  # each condition's folder is a group
            train(run, preset, changes | {"run.seed": seed})
    if all(is_finished(run) for seeds in runs.values() for run in seeds):
        rows = {name: [until_the_target(run) for run in seeds] for name, seeds in runs.items()}
        report(rows, arguments.folder / "falls.png")


if __name__ == "__main__":
    main()
