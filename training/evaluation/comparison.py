"""Plot the results of several policies side by side."""

from pathlib import Path
from typing import Any

from ..runs.figures import figure_bytes, titled_figure
from ..runs.user_files import write_output

MAX_PANELS = 6
PLOT_ENDINGS = (".png", ".svg", ".pdf")


def draw_comparison(path: Path, results: list[dict[str, Any]]) -> None:
    """Draw a panel for each measure: every episode as a faint dot, and the mean with its 95% interval."""
    first = results[0]
    keys = [key for key in first["summary"] if all(key in result["summary"] for result in results)][:MAX_PANELS]
    title = f"{first['env']} ({first['simulator']} simulator): the same {len(first['episodes'])} episodes"
    figure = titled_figure(title, 2.4 * len(keys) + 2, 1.4 + 0.45 * len(results))
    panels = figure.subplots(1, len(keys), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, keys):
        for row, result in enumerate(results):
            mean, (low, high) = result["summary"][key]["mean"], result["summary"][key]["ci95"]
            values = [float(episode[key]) for episode in result["episodes"] if key in episode]
            axes.plot(values, [row + 0.22] * len(values), ".", color=f"C{row}", alpha=0.2, markersize=4)
            errors = [[max(mean - low, 0)], [max(high - mean, 0)]]
            axes.errorbar(mean, row, xerr=errors, fmt="o", color=f"C{row}", capsize=4)
        axes.set_title(key, parse_math=False)
        axes.grid(axis="x", alpha=0.3)
    panels[0].set_yticks(range(len(results)), [result["policy"][-40:] for result in results], parse_math=False)
    panels[0].set_ylim(len(results) - 0.5, -0.5)
    write_output(path, figure_bytes(figure, path, dpi=110))
