"""Bringing a run from wandb into a folder, to resume it."""

import logging
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from ..common.errors import InputError
from ..runs.files import copy_folder, write_atomically
from ..runs.folder import RunFolder
from ..runs.locate import Located
from ..tracking.link import Link
from ..tracking.remote import RemoteRun

log = logging.getLogger(__name__)


def fetch(
    remote: RemoteRun, target: RunFolder, stack: ExitStack, admit: Callable[[Located], object]
) -> tuple[Located, RunFolder]:
    """Where to resume a wandb run from: a download, or the target if it holds that run already.

    :param admit: raises if the settings of a download may not take effect.
    """
    link = Link.read(target.wandb)
    is_here = (
        link is not None
        and target.config.exists()
        and (link.entity or remote.entity, link.project, link.id) == (remote.entity, remote.project, remote.id)
    )
    if not is_here:
        target.require_empty()
    try:
        fetched = remote.download(Path(stack.enter_context(tempfile.TemporaryDirectory())), "resume")
    except InputError:
        if not is_here:
            raise
        log.warning(f"wandb gave no checkpoint of {'/'.join(remote)}. Going on from its folder here, {target.path}.")
        return Located(target, None), target
    if not is_here:
        return Located(fetched, None), target
    admit(Located(fetched, None))  # before any of it replaces what is here
    with target.locked():  # another machine may have taken the run further
        here = max((checkpoint.step for checkpoint in target.checkpoints.scan()[0]), default=-1)
        if newer := [checkpoint for checkpoint in fetched.checkpoints.scan()[0] if checkpoint.step > here]:
            for checkpoint in newer:
                copy_folder(checkpoint.path, target.checkpoints.path_for(checkpoint.step))
            for name in ("metrics", "config"):
                write_atomically(getattr(target, name), getattr(fetched, name).read_bytes())
        write_atomically(target.wandb, fetched.wandb.read_bytes())  # the command named this wandb run, as it is now
    return Located(target, None), target
