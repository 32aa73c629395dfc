"""`curves.png`: the metrics that tell whether a run is learning."""

from collections.abc import Sequence
from pathlib import Path

from .figures import panel_grid, save_figure
from .metrics import Row

_STAGE_START = "curriculum/start_of_stage_"
_CHANNELS = ("road", "route", "marks", "vehicles", "walkers", "lights")
PANELS = {  # title: its curves, by metric
    "Success": {"rollout/success_rate": "training", "eval/success": "validation"},
    "Return (the task's own reward)": {"rollout/ep_rew_mean": "training", "eval/return": "validation"},
    "Likeness to the demonstrations": {"eval/likeness": "validation"},
    "Episode length": {"rollout/ep_len_mean": "training", "eval/length": "validation"},
    "Elo rating (the first snapshot has 1000)": {"league/elo": "learner"},
    "Matches in the league": {f"league/{name}": name for name in ("wins", "draws", "losses")},
    "Distance, m": {"eval/distance": "validation"},
    "Damage (failed training episodes)": {"curriculum/damage": "training"},
    "Discriminator's score": {"gail/policy_score": "policy", "gail/expert_score": "expert"},
    "Generated birdview: overlap in training": {f"gan/{name}_iou": name for name in _CHANNELS},
    "Generated birdview: overlap in validation": {f"eval/{name}_iou": name for name in _CHANNELS},
    "Forecaster's error of position, m": {"forecaster/position_error": "training"},
    "Forecaster's error of velocity, m a step": {"forecaster/velocity_error": "training"},
    "Cloning loss": {"train/bc_loss": "training"},
    "Entropy": {"train/entropy": "training"},
}


def draw_curves(path: Path, rows: list[Row], title: str, stages: Sequence[str] = ()) -> None:
    """Each of the named stages that the run has been in is a band."""
    from matplotlib.ticker import EngFormatter

    logged = {key for row in rows for key in row}
    panels = {name: curves for name, curves in PANELS.items() if logged & curves.keys()}
    if not panels:
        return
    spans = _stage_spans(rows) if len(stages) > 1 else {}
    figure, grid = panel_grid(title, len(panels))
    for axes, (name, curves) in zip(grid, panels.items()):
        axes.set(title=name, xlabel="steps")
        for colour, (key, label) in enumerate(curves.items()):
            if points := [(row["global_step"], row[key]) for row in rows if key in row]:
                axes.plot(
                    *zip(*points), f"C{colour}", label=label, marker="o" if len(points) < 30 else "", markersize=3
                )
        bands = [
            axes.axvspan(start, end, color=f"C{2 + stage}", alpha=0.15, linewidth=0)
            for stage, (start, end) in spans.items()
        ]
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_xlim(left=0)
        axes.grid(alpha=0.3)
        axes.legend(frameon=False)
    if spans:
        labels = [f"stage {stage}: {stages[stage][:60]}".removesuffix(": ") for stage in spans]
        legend = figure.legend(bands, labels, loc="outside lower center", ncols=min(len(labels), 3), frameon=False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    save_figure(path, figure)


def _stage_spans(rows: list[Row]) -> dict[int, tuple[float, float]]:
    starts = {int(key.rpartition("_")[2]): row[key] for row in rows for key in row if key.startswith(_STAGE_START)}
    ends = [*sorted(starts.values())[1:], rows[-1]["global_step"]]
    return {stage: (starts[stage], end) for stage, end in zip(sorted(starts), ends)}
