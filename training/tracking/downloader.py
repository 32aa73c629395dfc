"""The helper process that turns a wandb run back into a run folder. What the server names is never taken on trust."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import wandb

from ..runs.checkpoint import MANIFEST, Checkpoint
from ..runs.folder import RunFolder
from .artifacts import RunMissing, find_run, places
from .client import listen, login_problem, report
from .contents import OFFLINE_COPY, require_run_file
from .link import Link


class Stored(NamedTuple):
    """A checkpoint on wandb."""

    key: str  # best, latest or training
    step: int
    score: list[float]
    is_resumable: bool
    download: Callable[[RunFolder], None]  # with the settings, the metrics and the town files
    download_demos: Callable[[RunFolder], None]


def main(entity: str, project: str, run_id: str, path: str, purpose: str, scratch: str) -> None:
    """`purpose` is `resume` or `best`."""
    listen(lambda _: None, lambda: shutil.rmtree(scratch, ignore_errors=True))
    if problem := login_problem():
        report("login_problem", problem)
        return
    folder, link = RunFolder(Path(path)), Link(run_id, project, entity)
    try:
        stored = _in_artifacts(link) + _in_offline_copy(link, Path(scratch))
        if not stored:
            raise LookupError("the run is not there, or has no checkpoint yet")
        report("found")
        if purpose == "resume":
            _download_to_resume(stored, folder)
            link.write(folder.wandb)
        else:
            _best(stored).download(folder)
    except Exception as error:
        report("problem", error)
    else:
        report("complete")


def _download_to_resume(stored: list[Stored], folder: RunFolder) -> None:
    newest = max((one for one in stored if one.is_resumable), key=lambda one: one.step, default=None)
    if newest is None:
        raise LookupError("it has none to resume from")
    # A later best is not taken: the resumed run has yet to reach it.
    if earlier := [one for one in stored if one.key == "best" and one.step < newest.step]:
        _best(earlier).download(folder)
    newest.download(folder)  # last, so that its settings and metrics stay
    newest.download_demos(folder)


def _best(stored: list[Stored]) -> Stored:
    """Ranked as in a run folder. A run that was mirrored both online and offline has two."""
    return max(stored, key=lambda one: (one.key == "best", len(one.score), one.score, one.step))


def _in_artifacts(link: Link) -> list[Stored]:
    """It also notes in the link what is there."""
    api, versions = wandb.Api(), {}
    for key, place in places(link).items():
        try:
            versions[key] = api.artifact(f"{link.entity}/{link.project}/{place}")
        except wandb.errors.CommError as error:
            if "not found" not in str(error):
                raise
    demos = versions.pop("demos", None)
    link.uploaded = {key: str(version.metadata["identity"]) for key, version in versions.items()}
    if demos is not None:
        link.uploaded["demos"] = link.demos_artifact

    def download_demos(are_needed: bool, folder: RunFolder) -> None:
        if not are_needed:
            return
        if demos is None:
            raise LookupError(f"its demonstrations, {link.demos_artifact}, were deleted")
        _download_artifact(demos, folder, "demos/")

    return [
        Stored(
            key,
            version.metadata["step"],
            version.metadata["score"] or [],
            not version.metadata.get("policy_only"),
            partial(_download_artifact, version),
            partial(download_demos, version.metadata["demos"]),
        )
        for key, version in versions.items()
    ]


def _download_artifact(version: wandb.Artifact, folder: RunFolder, prefix: str = "") -> None:
    for name, entry in version.manifest.entries.items():
        for spelling in (name, entry.path):
            require_run_file(prefix + spelling)
        if entry.ref is not None:  # the client would read that path, or dial that address
            raise ValueError(f"{name!r} refers to {entry.ref}, and is not a file of the run")
    version.download(str(folder.path / prefix), skip_cache=True)


def _in_offline_copy(link: Link, scratch: Path) -> list[Stored]:
    """What `wandb sync` has delivered, if the run was ever recorded offline."""
    files: dict[str, Any] = {}
    with suppress(RunMissing):
        listed = find_run(link.name).files(pattern=f"{OFFLINE_COPY}/%")
        files = {file.name.partition("/")[2]: file for file in listed if file.name.startswith(f"{OFFLINE_COPY}/")}

    def fetch(name: str) -> Path:
        require_run_file(name)
        files[name].download(str(scratch), replace=True).close()
        return scratch / OFFLINE_COPY / name

    def download(renames: dict[str, str], folder: RunFolder) -> None:
        """The files whose names begin with a key, which is then replaced by its value."""
        for old, new in renames.items():
            for name in [name for name in files if name.startswith(old)]:
                fetched, target = fetch(name), folder.path / name.replace(old, new, 1)
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(fetched, target)

    stored = []
    for key in ("best", "latest"):
        if (manifest := f"checkpoints/{key}/{MANIFEST}") in files:
            checkpoint = Checkpoint(fetch(manifest).parent)
            renames = {name: name for name in ("config.yaml", "metrics.jsonl", "inputs/")}
            place = RunFolder(Path()).checkpoints.place_for(checkpoint.step)
            renames[f"checkpoints/{key}/"] = f"{place.as_posix()}/"
            downloads = partial(download, renames), partial(download, {"demos/": "demos/"})
            stored.append(Stored(key, checkpoint.step, checkpoint.score or [], key == "latest", *downloads))
    return stored
