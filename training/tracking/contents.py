"""Which files of a run folder travel to wandb and back."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ..runs.checkpoint import MANIFEST, Checkpoint
from ..runs.checkpoint_manager import rank_key
from ..runs.folder import RunFolder
from ..runs.metrics import read_rows, write_rows

POLICY, TRAINING = "policy.safetensors", "training.safetensors"
OFFLINE_COPY = "run-folder"  # among the files of a wandb run that was recorded offline

_PART = r"(?!\.\.?(?:/|$))[^/\\\0]+"  # one component of a path, other than . and ..
_RUN_FILE = re.compile(
    rf"config\.yaml|metrics\.jsonl|inputs/\w+/{_PART}|demos(?:/{_PART})+"
    r"|checkpoints/(?:step-\d+|best|latest)/(?:manifest\.json|[\w-]+\.safetensors)"
)


def require_run_file(name: str) -> None:
    """`name` is relative to a run folder. Any that passes stays inside it."""
    if not _RUN_FILE.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of a file of a run")


def is_own_file(folder: RunFolder, file: Path) -> bool:
    """Whether it is a plain file that lies in the run folder, after all links are resolved."""
    return file.is_file() and file.resolve().is_relative_to(folder.path.resolve())


def require_own_file(folder: RunFolder, file: Path) -> Path:
    if not is_own_file(folder, file):
        raise FileNotFoundError(f"{file} is missing, or is a link out of the run folder")
    return file


def best_and_latest(folder: RunFolder) -> tuple[Checkpoint, Checkpoint] | None:
    checkpoints = folder.checkpoints.scan()[0]
    if not checkpoints:
        return None
    return max(checkpoints, key=rank_key), max(checkpoints, key=lambda checkpoint: checkpoint.step)


def large_training_bytes(checkpoint: Checkpoint) -> int:
    """The size of a training state that holds far more than optimisers, such as a replay buffer; 0 for any other."""
    try:
        policy, training = ((checkpoint.path / name).stat().st_size for name in (POLICY, TRAINING))
    except FileNotFoundError:
        return 0
    return training if training > 3 * policy + 1_000_000 else 0  # Adam's moments are twice the weights


def checkpoint_files(checkpoint: Checkpoint, with_training: bool, name: str = "") -> dict[str, Path]:
    """By their names in a run folder, with `name` in place of the checkpoint's own."""
    files = [MANIFEST, *checkpoint.manifest["files"]] if with_training else [MANIFEST, POLICY]
    return {f"checkpoints/{name or checkpoint.path.name}/{file}": checkpoint.path / file for file in files}


def files_in(folder: RunFolder, part: Path) -> dict[str, Path]:
    """Those of `demos` or `inputs`, by their names in the run folder."""
    files = {file.relative_to(folder.path).as_posix(): file for file in sorted(part.rglob("*"))}
    return {name: file for name, file in files.items() if is_own_file(folder, file) and _RUN_FILE.fullmatch(name)}


def link_files(folder: RunFolder, files: Mapping[str, Path], target: Path) -> None:
    """Hard links cost no space, and keep the files whole when training prunes their checkpoint during an upload."""
    for name, file in files.items():
        require_run_file(name)
        source = require_own_file(folder, file).resolve()
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(source, target / name)
        except OSError:
            shutil.copyfile(source, target / name)


def make_small_run(folder: RunFolder, files: Mapping[str, Path], step: int, target: Path) -> None:
    """Fill `target` with these files, the settings, the town and route files, and the metrics up to `step`."""
    link_files(folder, {**files, folder.config.name: folder.config, **files_in(folder, folder.inputs)}, target)
    write_rows(target / folder.metrics.name, read_rows(require_own_file(folder, folder.metrics)), step)
