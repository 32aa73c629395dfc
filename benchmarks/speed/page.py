"""The table and the picture in docs/speed.md, made from `figures.json`, which has the last rows of each benchmark."""

import json
import os
import platform
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from .timing import Row

PAGE = Path(__file__).parents[2] / "docs" / "speed.md"
FIGURES = Path(__file__).with_name("figures.json")
MARK = "<!-- make bench writes all below this line. -->"
HEAD = "| | ours | peer | its figure | ours to the peer's |\n|---|---|---|---|---|"


class Summary(NamedTuple):
    """A `Row` as the page shows it."""

    benchmark: str
    name: str
    peer: str
    unit: str
    ours: float  # the median
    theirs: float
    ratios: list[float]  # the lowest, the median and the highest
    more_is_better: bool
    machine: str

    @classmethod
    def of(cls, benchmark: str, row: Row) -> "Summary":
        ours, theirs = (_rounded(np.median(values)) for values in (row.ours, row.theirs))
        ratios = list(map(_rounded, np.percentile(np.divide(row.ours, row.theirs), [0, 50, 100])))
        return cls(benchmark, row.name, row.peer, row.unit, ours, theirs, ratios, row.more_is_better, _machine())

    def line(self) -> str:
        ours, theirs, low, middle, high = map(_number, (self.ours, self.theirs, *self.ratios))
        spread = f" ({low} to {high})" if low != high else ""
        return f"| {self.name} | {ours} {self.unit} | {self.peer} | {theirs} {self.unit} | **{middle}**{spread} |"


def update(measured: dict[str, list[Summary]], order: list[str]) -> None:
    """Replace the rows of the benchmarks in `measured`, and keep those of the others in `order`."""
    kept = [Summary(**row) for row in json.loads(FIGURES.read_text())]
    rows = [row for name in order for row in measured.get(name, [row for row in kept if row.benchmark == name])]
    FIGURES.write_text("[\n" + ",\n".join(json.dumps(row._asdict()) for row in rows) + "\n]\n")
    _draw(rows)
    picture = f"![Each figure as a ratio to its peer's]({PAGE.with_suffix('.png').name})"
    table = "\n".join([HEAD, *(row.line() for row in rows)])
    PAGE.write_text(f"{PAGE.read_text().partition(MARK)[0]}{MARK}\n\n{_machines(rows)}\n\n{picture}\n\n{table}\n")


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def _number(value: float) -> str:
    return f"{value:,g}" if value < 1e5 else f"{value:,.0f}"


def _machine() -> str:
    cpus = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", cpus.read_text()) if cpus.exists() else None
    processor = named[1] if named else platform.machine()
    return f"{os.cpu_count()} cores of {processor}, {platform.system()}, Python {platform.python_version()}"


def _machines(rows: list[Summary]) -> str:
    """Name the machine of most rows, and then the benchmarks that ran on any other."""
    usual, *others = (machine for machine, _ in Counter(row.machine for row in rows).most_common())
    sentences = [f"On {usual}."]
    for machine in others:
        names = dict.fromkeys(f"`{row.benchmark}.py`" for row in rows if row.machine == machine)
        sentences.append(f"The rows of {', '.join(names)} are from {machine}.")
    return " ".join(sentences)


def _draw(rows: list[Summary]) -> None:
    figure = Figure(figsize=(10, 0.27 * len(rows) + 1), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="times as fast as the peer, or as small")
    for index, row in enumerate(rows):
        low, middle, high = np.power(row.ratios, 1.0 if row.more_is_better else -1.0)
        axes.barh(index, middle - 1, left=1, color="C0" if middle >= 1 else "C1")
        axes.plot([low, high], [index, index], "k", linewidth=1)
    axes.set_yticks(range(len(rows)), [f"{row.name.replace('`', '')} / {row.peer}" for row in rows], fontsize=8)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.grid(axis="x", alpha=0.3)
    figure.savefig(PAGE.with_suffix(".png"), dpi=90)
