"""`curves.png`: the metrics that tell whether a run is learning."""

from collections.abc import Mapping
from pathlib import Path

from ...agents.spec import Plots
from .figures import panel_grid, save_figure
from .metrics import Row

PANELS = {  # title: its curves, by metric
    "Success": {"rollout/success_rate": "training", "eval/success": "validation"},
    "Return (the task's own reward)": {"rollout/ep_rew_mean": "training", "eval/return": "validation"},
    "Likeness to the demonstrations": {"eval/likeness": "validation"},
    "Episode length": {"rollout/ep_len_mean": "training", "eval/length": "validation"},
    "Entropy": {"train/entropy": "training"},
}


def draw_curves(
    path: Path, rows: list[Row], title: str, plots: Plots, bands: Mapping[str, tuple[float, float]]
) -> None:
    """Draw `PANELS` and the extra panels in `plots`. `bands` maps a label to a range of steps to shade."""
    from matplotlib.ticker import EngFormatter

    logged = {key for row in rows for key in row}
    panels = {name: curves for name, curves in {**PANELS, **plots}.items() if logged & curves.keys()}
    if not panels:
        return
    figure, grid = panel_grid(title, len(panels))
    for axes, (name, curves) in zip(grid, panels.items()):
        axes.set(title=name, xlabel="steps")
        for colour, (key, label) in enumerate(curves.items()):
            if points := [(row["global_step"], row[key]) for row in rows if key in row]:
                marker = "o" if len(points) < 30 else ""
                axes.plot(*zip(*points), f"C{colour}", label=label, marker=marker, markersize=3)
        shades = [
            axes.axvspan(*span, color=f"C{2 + i}", alpha=0.15, linewidth=0) for i, span in enumerate(bands.values())
        ]
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    if bands:
        legend = figure.legend(shades, list(bands), loc="outside lower center", ncols=min(len(bands), 3), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    save_figure(path, figure)
