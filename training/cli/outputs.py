"""The files that `evaluate.py` writes."""

import argparse
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..evaluation.comparison import PLOT_ENDINGS, draw_comparison
from ..runs.files import write_atomically

if TYPE_CHECKING:
    from ..policy import Policy


def check_outputs(arguments: argparse.Namespace) -> None:
    """Before the episodes are played, not after."""
    if len(arguments.policies) > 1 and arguments.plot is None:
        arguments.plot = arguments.json.with_suffix(".png") if arguments.json else Path("comparison.png")
    for flag in ("video", "record", "export"):
        if getattr(arguments, flag) and len(arguments.policies) > 1:
            raise InputError(f"--{flag} takes one policy, not {len(arguments.policies)}. Run the command for each.")
    if arguments.plot and arguments.plot.suffix.lower() not in PLOT_ENDINGS:
        raise InputError(f"--plot {arguments.plot} has no known ending. End its name in {', '.join(PLOT_ENDINGS)}.")
    paths = {flag: getattr(arguments, flag) for flag in ("json", "video", "plot", "export", "record")}
    for flag, path in paths.items():
        if path:
            if list(paths.values()).count(path) > 1:
                raise InputError(f"Two outputs would be written to {path}. Give --{flag} another name.")
            home = next(parent for parent in path.absolute().parents if parent.exists())
            if (path.is_dir() and flag != "record") or not home.is_dir() or not os.access(home, os.W_OK):
                raise InputError(f"--{flag} {path} cannot be written. Name a place in a folder that you may write to.")


def write_outputs(arguments: argparse.Namespace, results: list[dict[str, Any]], trained: "Policy | None") -> None:
    from ..export.formats import export_policy

    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        content = json.dumps(
            results[0] if len(results) == 1 else results, indent=1, default=lambda value: value.tolist()
        )
        write_atomically(arguments.json, content + "\n")
    if arguments.plot:
        draw_comparison(arguments.plot, results)
    if arguments.export and trained is not None:
        export_policy(trained, arguments.export)
    for written in filter(None, (arguments.json, arguments.plot, arguments.video, arguments.record, arguments.export)):
        print(f"Wrote {written}")
