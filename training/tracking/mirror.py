"""The training process's side of the mirror: start the uploader, pass on its news, and wait for it at the end."""

import logging
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager

from ..runs.folder import RunFolder
from ..settings.run import Settings
from .account import wandb_mode
from .helper import Helper
from .link import Link

log = logging.getLogger(__name__)

HURRIED_S = 20.0  # after a signal: schedulers often kill a job 30 s later


@contextmanager
def mirrored(folder: RunFolder, settings: Settings, first_step: int) -> Iterator[None]:
    mode = wandb_mode(settings.run.wandb)
    if mode == "off":
        yield
        return
    _link(folder, settings, mode).write(folder.wandb)
    heard: set[str] = set()

    def on_report(kind: str, text: str) -> None:
        heard.add(kind)
        if text:
            log.log(logging.WARNING if kind == "problem" else logging.INFO, f"wandb: {text}")

    uploader, patience_s = (
        Helper("uploader", [str(folder.path.absolute()), str(first_step)], on_report),
        settings.run.wandb_timeout,
    )
    try:
        yield
    except KeyboardInterrupt:
        patience_s = min(patience_s, HURRIED_S)
        raise
    finally:
        uploader.tell("finish")
        uploader.stop(patience_s)
        if "complete" not in heard:
            log.warning(
                f"wandb does not have all of this run yet; nothing is lost. To upload the rest: --resume {folder.path}"
            )


def _link(folder: RunFolder, settings: Settings, mode: str) -> Link:
    """The wandb run that this folder had, unless the settings now name another place."""
    run, link = settings.run, Link.read(folder.wandb)
    if (
        link is None
        or run.wandb_project not in (None, link.project)
        or run.wandb_entity not in (None, link.entity or run.wandb_entity)
    ):
        project = run.wandb_project or os.environ.get("WANDB_PROJECT") or "manege"
        return Link(secrets.token_hex(4), project, run.wandb_entity, mode)
    if link.mode != mode:  # what went into offline files may never have been synced
        return Link(link.id, link.project, link.entity, mode)
    return link
