"""Runs that are named by their place on wandb."""

import os
import queue
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from ...envs.cache import cache_folder
from ..errors import InputError
from ..runs.folder import RunFolder
from .account import LOG_IN, is_logged_in
from .helper import Helper
from .link import Link

ANSWER_S = 45.0  # for the server's first answer; the download itself takes as long as it takes

_PART = r"(\w[\w .@+-]*)"
# A URL's host is not used: the key goes only to the server that the user logged in to.
_FORMS = (
    re.compile(rf"{_PART}/{_PART}/(?:runs/)?{_PART}/?"),
    re.compile(rf"https?://[^/]+/{_PART}/{_PART}/runs/{_PART}(?:[/?#].*)?"),
)


class RemoteRun(NamedTuple):
    entity: str
    project: str
    id: str

    @classmethod
    def named(cls, text: str) -> "RemoteRun | None":
        """None for what is, or looks like, a path on this machine."""
        match = next(filter(None, (form.fullmatch(text.replace("%20", " ")) for form in _FORMS)), None)
        if match is None or os.path.exists(Path(text).parent) or match[1] == "runs":
            return None
        return cls(*match.groups())

    def download(self, path: Path, *aliases: str) -> RunFolder:
        """Fill an empty folder with these checkpoints; with "latest" come the demonstrations."""
        name = "/".join(self)
        if not is_logged_in():
            raise InputError(f"{name} is no folder here, and you are not logged in to look for it on wandb. {LOG_IN}")
        reports: queue.Queue[tuple[str, str]] = queue.Queue()
        downloader = Helper("downloader", [*self, str(path.absolute()), *aliases], lambda *heard: reports.put(heard))
        try:
            kind, text = reports.get(timeout=ANSWER_S)
            if kind == "found":
                kind, text = reports.get()
        except queue.Empty:
            kind, text = "problem", f"no answer within {ANSWER_S:g} s"
        finally:
            downloader.stop(0)
        if kind != "complete":
            raise InputError(
                f"{name} is no folder here, and wandb gave no checkpoint of that run ({text or 'its client ended'}). "
                "Check the name, your login and the connection."
            )
        return RunFolder(path)

    def cached_best(self) -> RunFolder:
        """The run's best checkpoint as it is now, kept in the user's cache for the sake of its town files."""
        try:
            (cache := cache_folder()).mkdir(parents=True, exist_ok=True)
            draft = tempfile.TemporaryDirectory(dir=cache)
        except (OSError, RuntimeError) as error:
            raise InputError(
                f"{'/'.join(self)} is no folder here, and the cache cannot take a download from wandb ({error}). "
                "Set XDG_CACHE_HOME to a folder that you may write to."
            ) from None
        with draft as scratch:
            fresh = self.download(Path(scratch) / "run", "best")
            link = Link.read(fresh.wandb)
            assert link is not None
            kept = cache / f"{self.id}-{link.uploaded['best']}"
            shutil.copytree(fresh.path, kept, dirs_exist_ok=True, copy_function=os.replace)
        return RunFolder(kept)
