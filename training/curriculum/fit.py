"""Fit the recurrent switching network to the runs of a search that reached their target with the least damage."""

import math
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...agents.methods.curriculum.method import CurriculumMethod
from ..cli.common import Parser, count, run_command
from ..common.errors import InputError, user_path
from ..config.run import Settings
from ..config.text import to_yaml
from ..runs.folder import RunFolder
from ..runs.links import refuse_links_out
from ..runs.user_files import check_output, write_output
from ..trust.check import TrustCheck
from ..trust.external_refs import all_refs

BEST_SHARE = 0.3  # of the successful runs, which the network is fitted to
MIN_RUNS = 2  # one to learn from, and one to hold out


class _Run(NamedTuple):
    damage: int
    tests: np.ndarray  # (n, 4): for each test during training, the stage and the three indicators
    settings: Settings


def _successful_runs(paths: Sequence[Path]) -> list[_Run]:
    """Return the runs that reached their target, the one with the least damage first."""
    runs = []
    patterns = ("config.yaml", "*/config.yaml", "trials/*/config.yaml")
    for config in sorted(found for path in paths for pattern in patterns for found in path.glob(pattern)):
        refuse_links_out(config.parent)
        checkpoint, _ = RunFolder(config.parent).checkpoints.latest()
        if checkpoint is not None and checkpoint.has("training") and not config.parent.is_symlink():
            state = checkpoint.read("training")["parts"].get("callback/curriculum", {}).get("own", {})
            if state.get("damage_to_target") is not None and len(state["history"]):
                runs.append(_Run(state["damage_to_target"], state["history"], checkpoint.settings))
    return sorted(runs, key=lambda run: run.damage)


def _stages(settings: Settings) -> list[dict]:
    return list(CurriculumMethod.find_stages(settings.algo).values())


def _fit(argv: Sequence[str] | None) -> None:
    parser = Parser(__doc__, "Then: train.py --config FILE")
    parser.add_argument("runs", nargs="+", metavar="FOLDER", help="a search, a run, or a folder of runs")
    parser.add_argument("--out", required=True, metavar="FILE", help="the config file to write")
    parser.add_argument("--seed", type=count, default=0, metavar="N")
    parser.add_argument("--trust", action="store_true", help="trust the code and files that others' runs name")
    arguments = parser.parse_args(argv)
    out = user_path(arguments.out)
    if out.exists():
        raise InputError(f"{out} exists. Give --out a new file.")
    check_output(out, "--out")
    runs = _successful_runs([user_path(name) for name in arguments.runs])
    if len(runs) < MIN_RUNS:
        raise InputError(
            f"{len(runs)} of these runs reached an algo.curriculum.target with an off-policy algorithm, and it takes "
            f"{MIN_RUNS}. Give the folder of a search, such as examples/searches/leo_stage_lengths.yaml makes."
        )
    best, settings = runs[: max(math.ceil(BEST_SHARE * len(runs)), MIN_RUNS)], runs[0].settings
    stages = _stages(settings)
    if len(stages) < 2 or any(_stages(run.settings) != stages for run in best):
        raise InputError("These runs do not all have the same two or more stages. Give those of one search.")
    from ...agents.methods.curriculum.fitting import StageHistory, fit_switch
    from ..common.seeds import preserved_rng_state

    with preserved_rng_state(arguments.seed % 2**32):
        switch, accuracy = fit_switch([StageHistory(run.tests[:, 1:], run.tests[:, 0]) for run in best], len(stages))
    curriculum = settings.algo["curriculum"]
    keys = {
        "stages": [stage | {"steps": None, "until": None} for stage in curriculum["stages"]],
        "network": {"kind": "recurrent", "weights": [float(f"{weight:.6g}") for weight in switch.weights()]},
        **{key: curriculum[key] for key in ("test_every", "test_episodes")},
    }
    names = {name: getattr(settings, name) for name in ("algorithm", "environment", "preset")}
    fitted = names | {"algo": {"curriculum": keys}}
    # train.py trusts everything in a --config file, so what the runs pass on to it must be checked here.
    TrustCheck(user_path(arguments.runs[0]), None, arguments.trust).require(all_refs(fitted))
    write_output(out, to_yaml(fitted))
    print(f"Fitted to the best {len(best)} of {len(runs)} runs. Balanced accuracy on those held out: {accuracy:.0%}.")
    print(f"Wrote {out}, for train.py --config.")


def main(argv: Sequence[str] | None = None) -> int:
    return run_command(_fit, argv)


if __name__ == "__main__":
    sys.exit(main())
