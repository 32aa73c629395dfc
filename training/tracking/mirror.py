"""The training process's side of the mirror: start the uploader, pass on its news, and wait for it at the end."""

import logging
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ..runs.folder import RunFolder
from ..runs.metrics import last_step
from ..settings.run import Settings
from .account import wandb_mode
from .helper import Helper
from .link import Link

log = logging.getLogger(__name__)

HURRIED_S = 20.0  # after a signal: schedulers often kill a job 30 s later
MAX_RESTARTS = 5


@contextmanager
def mirrored(folder: RunFolder, settings: Settings, first_step: int) -> Iterator[None]:
    mode = wandb_mode(settings.run.wandb)
    if mode == "off":
        yield
        return
    _link(folder, settings, mode).write(folder.wandb)
    mirror, patience_s = _Mirror(folder, first_step), settings.run.wandb_timeout
    try:
        yield
    except KeyboardInterrupt:
        patience_s = min(patience_s, HURRIED_S)
        raise
    finally:
        if not mirror.finish(patience_s):
            log.warning(
                f"wandb does not have all of this run yet; nothing is lost. To upload the rest: --resume {folder.path}"
            )


class _Mirror:
    def __init__(self, folder: RunFolder, first_step: int) -> None:
        self._folder, self._restarts, self._lock = folder, 0, threading.Lock()
        self._is_finishing = self._is_complete = False
        with self._lock:
            self._start(first_step)

    def _start(self, step: int) -> None:
        self._uploader = Helper("uploader", [str(self._folder.path.absolute()), str(step)], self._hear)

    def _hear(self, kind: str, text: str) -> None:
        self._is_complete |= kind == "complete"
        if text:
            log.log(logging.WARNING if kind == "problem" else logging.INFO, f"wandb: {text}")
        with self._lock:
            if kind == "ended" and not self._is_finishing and self._restarts < MAX_RESTARTS:
                self._restarts += 1
                log.warning(f"wandb: its client ended. Starting it again ({self._restarts} of {MAX_RESTARTS} times).")
                self._start(last_step(self._folder.metrics))

    def finish(self, patience_s: float) -> bool:
        """Whether wandb has everything."""
        with self._lock:
            self._is_finishing = True
        self._uploader.tell("finish")
        self._uploader.stop(patience_s)
        return self._is_complete


def _link(folder: RunFolder, settings: Settings, mode: str) -> Link:
    """The wandb run that this folder had, unless the settings now name another place."""
    run, link = settings.run, Link.read(folder.wandb)
    if (
        link is None
        or run.wandb_project not in (None, link.project)
        or run.wandb_entity not in (None, link.entity or run.wandb_entity)
    ):
        project = run.wandb_project or os.environ.get("WANDB_PROJECT") or "manege"
        return Link.new(project, run.wandb_entity, mode)
    if link.mode != mode:  # what went into offline files may never have been synced
        return Link(link.id, link.project, link.entity, mode)
    return link
