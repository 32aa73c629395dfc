"""Download a run from wandb, to resume it."""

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
    remote: RemoteRun, target: RunFolder, stack: ExitStack, check_trust: Callable[[Located], object]
) -> tuple[Located, RunFolder]:
    """Return the run to resume, and the folder to resume it in. If `target` holds that run already, it is updated.

    :param check_trust: raises if the downloaded settings are not trusted.
    """
    link = Link.read(target.wandb)
    is_in_target = (
        link is not None
        and target.config.exists()
        and (link.entity or remote.entity, link.project, link.id) == (remote.entity, remote.project, remote.id)
    )
    if not is_in_target:
        target.require_empty()
    try:
        fetched = remote.download(Path(stack.enter_context(tempfile.TemporaryDirectory())), "resume")
    except InputError:
        if not is_in_target:
            raise
        log.warning(f"wandb gave no checkpoint of {'/'.join(remote)}. Going on from its folder here, {target.path}.")
        return Located(target, None), target
    if not is_in_target:
        return Located(fetched, None), target
    check_trust(Located(fetched, None))  # before the download replaces any local file
    with target.locked():  # another machine may have trained the run further
        local_step = max((checkpoint.step for checkpoint in target.checkpoints.scan()[0]), default=-1)
        if newer := [checkpoint for checkpoint in fetched.checkpoints.scan()[0] if checkpoint.step > local_step]:
            for checkpoint in newer:
                copy_folder(checkpoint.path, target.checkpoints.path_for(checkpoint.step))
            for name in ("metrics", "config"):
                write_atomically(getattr(target, name), getattr(fetched, name).read_bytes())
        write_atomically(target.wandb, fetched.wandb.read_bytes())  # the link to the wandb run that the command named
    return Located(target, None), target
