"""Run the speed benchmarks, each beside its peer, and write the table and the plot that the docs show.

Nothing else should be running. It takes about a quarter of an hour.
"""

import argparse
import importlib
import os
import platform
import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from speed.timing import Row

from manege.training.common.machine import keep_freed_memory, torch_threads

MODULES = "ppo main_job ranks commands growth world subproc rollout recurrent football cards atari drone".split()  # noqa: SIM905
PAGE = Path(__file__).parents[1] / "docs" / "speed.md"
MARK = "<!-- make bench writes all below this line. -->"
HEAD = "| | ours | peer | its figure | ours to the peer's |\n|---|---|---|---|---|"


def ratios(row: Row) -> np.ndarray:
    return np.divide(row.ours, row.theirs)


def number(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}" if value < 1e5 else f"{round(value, -3):,.0f}"


def line(row: Row) -> str:
    ours, theirs = (f"{number(float(np.median(values)))} {row.unit}" for values in (row.ours, row.theirs))
    low, middle, high = map(number, np.percentile(ratios(row), [0, 50, 100]))
    return (
        f"| {row.name} | {ours} | {row.peer} | {theirs} | **{middle}**" + f" ({low} to {high})" * (low != high) + " |"
    )


def draw(rows: list[Row]) -> None:
    figure = Figure(figsize=(10, 0.27 * len(rows) + 1), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="times as fast as the peer, or as small")
    for index, row in enumerate(rows):
        low, middle, high = np.percentile(ratios(row) ** (1 if row.more_is_better else -1), [0, 50, 100])
        axes.barh(index, middle - 1, left=1, color="C0" if middle >= 1 else "C1")
        axes.plot([low, high], [index, index], "k", linewidth=1)
    axes.set_yticks(range(len(rows)), [f"{row.name.replace('`', '')} / {row.peer}" for row in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(axis="x", alpha=0.3)
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)


def machine() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, Python {platform.python_version()}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"some of {', '.join(MODULES)}; the docs are then left as they are")
    only, rows = parser.parse_args().only, []
    if unknown := [name for name in only if name not in MODULES]:
        parser.error(f"there is no benchmark {unknown[0]}. Choose from {', '.join(MODULES)}.")
    keep_freed_memory()  # as in a training run; the peers gain by it too
    print(HEAD)
    with torch_threads(1):
        for name in only or MODULES:
            for row in importlib.import_module(f"speed.{name}").compare():
                rows.append(row)
                print(line(row), flush=True)
    if not only:
        draw(rows)
        table = "\n".join([HEAD, *map(line, rows)])
        picture = f"![Each figure as a ratio to its peer's]({PAGE.with_suffix('.png').name})"
        PAGE.write_text(f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n\nOn {machine()}.\n\n{picture}\n\n{table}\n")


if __name__ == "__main__":
    main()
