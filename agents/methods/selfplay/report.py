"""`league.json` and `league.png`: how the learner of each time fared against each snapshot."""

import io
import json
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

MOST_LABELLED = 14  # players; with more, the cells have no room for their counts


def league_files(table: dict[str, Any], title: str) -> dict[str, bytes]:
    """The files' contents by name. `table` is that of a `League`."""
    files, players = {"league.json": (json.dumps(table, indent=1) + "\n").encode()}, table["players"]
    if len(players) < 2:
        return files
    steps = [player["step"] for player in players]
    figure = Figure(figsize=(8, 6.8), layout="constrained")
    figure.suptitle(title, parse_math=False)
    axes = figure.add_subplot(xlabel="the snapshot of step", ylabel="the learner, on its way to step")
    scores = np.full((len(players) - 1, len(players) - 1), np.nan)
    for row, player in enumerate(players[1:]):
        for match in player["matches"]:
            column, counts = steps.index(match["against"]), [match[key] for key in ("wins", "draws", "losses")]
            scores[row, column] = (counts[0] + counts[1] / 2) / sum(counts)
            if len(players) <= MOST_LABELLED:
                axes.text(column, row, "-".join(map(str, counts)), ha="center", va="center", fontsize=6.5)
    axes.set_title("Training matches" + (": wins-draws-losses" if len(players) <= MOST_LABELLED else ""))
    axes.set_facecolor("0.8")  # not the white of an even score
    figure.colorbar(axes.imshow(scores, cmap="RdBu", vmin=-0.25, vmax=1.25), values=np.linspace(0, 1, 101)).set_label(
        "the learner's score: a win is 1, a draw 1/2"
    )
    labels, stride = [EngFormatter(sep="")(float(f"{step:.3g}")) for step in steps], len(steps) // 40 + 1
    axes.set_xticks(range(0, len(scores), stride), labels[:-1:stride], rotation=90, fontsize=8)
    axes.set_yticks(range(0, len(scores), stride), labels[1::stride], fontsize=8)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=100)
    return files | {"league.png": picture.getvalue()}
