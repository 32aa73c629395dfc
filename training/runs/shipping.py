"""`python -m manege.training.runs.shipping RUN DIR` copies a run's best policy into a folder for `pretrained/`."""

import shutil
import sys
from pathlib import Path

from .checkpoint import Checkpoint
from .folder import RunFolder
from .links import refuse_links_out


def ship(run: RunFolder, target: RunFolder) -> None:
    target.require_empty()
    refuse_links_out(run.path)
    best = run.checkpoints.best()
    facts = {key: value for key, value in best.manifest.items() if key != "files"}
    best.verify("policy")
    # Copy the file as it is: loading and saving it would store a shared layer once for each module that uses it.
    Checkpoint.write(target.checkpoints.path / "best", facts, {"policy": best.path / "policy.safetensors"})
    for file in filter(Path.exists, (run.config, run.metrics, run.curves)):  # a run with nothing to plot has no curves
        shutil.copyfile(file, target.path / file.name)


if __name__ == "__main__":
    ship(*(RunFolder(Path(path)) for path in sys.argv[1:3]))
