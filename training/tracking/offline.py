"""Store an offline run's checkpoints as files inside the folder that `wandb sync` uploads.

Artifacts do not work offline: they refer to paths on this machine, and wandb would keep every version.
"""

import glob
import shutil
from pathlib import Path
from typing import Any

from ..runs.folder import RunFolder
from .contents import OFFLINE_COPY, best_and_latest, checkpoint_files, files_in, stage_run


class OfflineSender:
    """Every save reuses the same file names, so a sync uploads only the last save and replaces earlier ones."""

    def __init__(self, folder: RunFolder, run: Any) -> None:
        self.folder, self.run = folder, run
        self._copied: list[str] = []  # the identities of the best and the newest checkpoint
        self._registered: set[Path] = set()

    def send(self, is_last: bool) -> None:
        pair = best_and_latest(self.folder)
        if pair is None or self._copied == [checkpoint.identity for checkpoint in pair]:
            return
        best, latest = pair
        session = Path(self.run.dir).parent
        copy, staged, old = Path(self.run.dir, OFFLINE_COPY), session / ".staged", session / ".old"
        files = checkpoint_files(best, False, "best") | checkpoint_files(latest, True, "latest")
        try:
            stage_run(self.folder, files | files_in(self.folder, self.folder.demos), latest.step, staged)
            if copy.exists():
                copy.rename(old)
            staged.rename(copy)
        except FileNotFoundError:
            if best.path.exists() and latest.path.exists():
                raise
            return  # training has just pruned one of them, so the next pass finds a newer one
        finally:
            for leftover in (staged, old):
                shutil.rmtree(leftover, ignore_errors=True)
        for file in sorted({file for file in copy.rglob("*") if file.is_file()} - self._registered):
            self.run.save(file, base_path=self.run.dir, policy="now", glob=False)
            self._registered.add(file)
        if not self._copied:
            self._remove_earlier_copies(session, latest.step)
        self._copied = [best.identity, latest.identity]

    def _remove_earlier_copies(self, session: Path, step: int) -> None:
        """Each resume makes a new offline folder. Remove the checkpoints of earlier ones, and keep their metrics."""
        for other in session.parent.glob(f"offline-run-*-{glob.escape(self.run.id)}"):
            copy = RunFolder(other / "files" / OFFLINE_COPY)
            # A copy of the run folder has the same id, and may have got further.
            if other != session and all(checkpoint.step <= step for checkpoint in copy.checkpoints.scan()[0]):
                shutil.rmtree(copy.path, ignore_errors=True)
