"""Manage a run's `checkpoints/`: keep the newest few, the best and the final ones, and link `latest` and `best`."""

import logging
import shutil
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from .checkpoint import Checkpoint, DamagedCheckpoint
from .files import resolve_link, set_link

log = logging.getLogger(__name__)


def rank_key(checkpoint: Checkpoint) -> tuple[int, list[float], int]:
    """Sort key, best last. Until a checkpoint has been validated, the newest counts as the best."""
    score = checkpoint.score or []
    # Length comes first: if a task reports "success" only when true, a validation without any has a shorter score.
    return len(score), score, checkpoint.step


def _is_final(checkpoint: Checkpoint) -> bool:
    """Whether the run had reached `run.steps`. Results may cite such a checkpoint, so extending the run keeps it."""
    return checkpoint.step >= checkpoint.manifest["settings"]["run"]["steps"]


class CheckpointManager:
    def __init__(self, path: Path) -> None:
        self.path = path

    def path_for(self, step: int) -> Path:
        return self.path / f"step-{step:012d}"

    def add(self, facts: dict[str, Any], trees: dict[str, Any], keep: int) -> None:
        place = self.path_for(facts["step"])
        if place.exists():  # the run was interrupted twice at the same step
            place.rename(self.path / f".{place.name}.old")
        Checkpoint.write(place, facts, trees)
        self.prune(keep)

    def adopt_copies(self) -> None:
        """Turn `best` and `latest` back into links, if copying the run has made them real folders."""
        for copy in (self.path / "best", self.path / "latest"):
            if copy.is_dir() and not copy.is_symlink():
                if not _is_intact(copy):
                    self.set_aside([copy])
                    continue
                place = self.path_for(Checkpoint(copy).step)
                if _is_intact(place):
                    shutil.rmtree(copy)
                else:
                    self.set_aside([place] if place.exists() else [])
                    copy.rename(place)
                set_link(copy, place)

    def prune(self, keep: int) -> None:
        checkpoints = sorted(self.scan()[0], key=lambda checkpoint: checkpoint.step)
        if not checkpoints:
            return
        best = max(checkpoints, key=rank_key)
        set_link(self.path / "latest", checkpoints[-1].path)
        set_link(self.path / "best", best.path)
        for old in checkpoints[:-keep]:
            if old is not best and not _is_final(old):
                # Renamed first, so that a crash cannot leave a half-deleted checkpoint.
                old.path.rename(self.path / f".{old.path.name}.old")
        for leftover in self.path.glob(".step-*"):
            shutil.rmtree(leftover, ignore_errors=True)

    def best(self) -> Checkpoint:
        """Return the best checkpoint whose policy file is intact."""
        checkpoints, damaged = self.scan()
        for checkpoint in sorted(checkpoints, key=rank_key, reverse=True):
            try:
                checkpoint.verify("policy")
            except DamagedCheckpoint as error:
                damaged[checkpoint.path] = error
            else:
                _warn_of_damage(damaged, checkpoint)
                return checkpoint
        raise next(iter(damaged.values()), InputError(f"The run {self.path.parent} has no checkpoint yet. Resume it."))

    def latest(self) -> tuple[Checkpoint | None, list[Path]]:
        """Return the newest intact checkpoint (None if none was ever saved) and the paths of the damaged ones."""
        checkpoints, damaged = self.scan()
        newest = None
        for checkpoint in sorted(checkpoints, key=lambda checkpoint: checkpoint.step, reverse=True):
            try:
                checkpoint.verify(*([] if newest is None else ["policy"]))  # older ones are kept for their policy
                newest = newest or checkpoint
            except DamagedCheckpoint as error:
                damaged[checkpoint.path] = error
        if newest is None and damaged:
            raise next(iter(damaged.values()))
        if newest is not None:
            _warn_of_damage(damaged, newest)
        return newest, list(damaged)

    def set_aside(self, damaged: list[Path]) -> None:
        for path in damaged:
            shutil.rmtree(path.with_name(f"damaged-{path.name}"), ignore_errors=True)
            path.rename(path.with_name(f"damaged-{path.name}"))

    def scan(self) -> tuple[list[Checkpoint], dict[Path, DamagedCheckpoint]]:
        """Return the checkpoints whose manifest can be read, and the error for each of the others."""
        paths = sorted(self.path.glob("step-*"), reverse=True)
        if not paths:  # a shipped policy, or a run of which only `best` was copied
            paths = [path for name in ("best", "latest") if (path := resolve_link(self.path / name)).is_dir()]
        checkpoints, damaged = [], {}
        for path in paths:
            try:
                checkpoints.append(Checkpoint(path))
            except DamagedCheckpoint as error:
                damaged[path] = error
        return checkpoints, damaged


def _is_intact(path: Path) -> bool:
    try:
        Checkpoint(path).verify()
    except DamagedCheckpoint:
        return False
    return True


def _warn_of_damage(damaged: dict[Path, DamagedCheckpoint], chosen: Checkpoint) -> None:
    for path, error in damaged.items():
        log.warning(f"The checkpoint {path} is damaged: {error.cause}. Using {chosen.path.name}.")
