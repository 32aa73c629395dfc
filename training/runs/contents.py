"""Which files belong to a run, a checkpoint or a search, so that no output of a command replaces one."""

import os
from fnmatch import fnmatchcase
from pathlib import Path

from ..registry import builtin_methods

# Patterns of paths within the folder. A * also stands for what lies in subfolders.
RUN_FILES = (
    *("config.yaml", "metrics.jsonl", "status.json", "curves.png", "wandb.json"),
    *("checkpoints", "checkpoints/*", "demos", "demos/*", "inputs", "inputs/*", "videos", "videos/step-*"),
    *(".lock", ".copying"),
)
CHECKPOINT_FILES = ("manifest.json", "*.safetensors")
SEARCH_FILES = ("machine.txt", "search.*", "best.yaml", "trials", "trials/????.log", "trials/????.yaml", ".lock")


def report_files() -> list[str]:
    """The names of the files that the built-in methods may write into a run folder."""
    return [name for method in builtin_methods() for name in method.report_files]


def enclosing_runs(folder: Path) -> list[Path]:
    """The runs, checkpoints and searches among this folder and those above it."""
    return [each for each in (folder, *folder.parents) if _own_patterns(each)]


def is_own(run: Path, path: Path) -> bool:
    """Whether the run has written this path, or may yet. Case is ignored, as on the disks of macOS and Windows."""
    name = path.relative_to(run).as_posix().lower()
    return any(fnmatchcase(name, pattern) for pattern in _own_patterns(run))


def _own_patterns(folder: Path) -> tuple[str, ...]:
    """Many projects have a config.yaml or a manifest.json, so one file alone marks nothing."""

    def has(*names: str) -> bool:
        return any(os.path.exists(folder / name) for name in names)

    marks = ("status.json", "metrics.jsonl", "checkpoints/best", "checkpoints/latest")
    is_run = has("config.yaml") and has(*marks)
    is_checkpoint = has("manifest.json") and has("policy.safetensors")
    is_search = has("machine.txt", "search.db") and has("trials")
    kinds = (
        (is_run, (*RUN_FILES, *report_files()) if is_run else ()),
        (is_checkpoint, CHECKPOINT_FILES),
        (is_search, SEARCH_FILES),
    )
    return tuple(pattern for applies, patterns in kinds if applies for pattern in patterns)
