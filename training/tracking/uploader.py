"""The helper process that copies a run folder to wandb. Whatever fails is tried again from the folder."""

import json
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import wandb

from ..runs.checkpoint import MANIFEST, Checkpoint
from ..runs.folder import RunFolder
from ..runs.metrics import read_rows, write_rows
from ..runs.shelf import merit
from ..settings.text import read_yaml
from .helper import listen, report
from .link import Link

POLL_S = 1.0
LONGEST_PAUSE_S = 60.0
LAST_TRIES = 3  # once the run has ended


class Uploader:
    def __init__(self, folder: RunFolder, first_step: int) -> None:
        link = Link.read(folder.wandb)
        assert link is not None
        self.folder, self.link, self.first_step = folder, link, first_step
        self.run: Any = None
        self._read_bytes = -1

    def connect(self) -> None:
        if self.run is not None:
            return
        is_online = self.link.mode == "online"
        if is_online and self.link.entity:
            self._leave_if_overtaken()
        link = self.link
        self.run = wandb.init(
            id=link.id,
            project=link.project,
            entity=link.entity,
            mode="online" if is_online else "offline",
            resume="allow" if is_online else None,
            config=read_yaml(self.folder.config),
            settings=wandb.Settings(console="off", save_code=False, disable_git=True),
        )
        # wandb drops a row whose own step goes back, as it does on resuming. So the x axis is a plain metric.
        self.run.define_metric("*", step_metric="global_step")
        if is_online:  # rows that were handed to the client may never have arrived
            link.entity, link.logged_step = self.run.entity, int(self.run.summary.get("global_step") or 0)
            if not self.run.resumed:
                link.uploaded = {}
        link.logged_step = min(link.logged_step, self.first_step)
        self._note()
        report(
            "news",
            f"{link.name} at {self.run.url}"
            if is_online
            else f"offline; to upload: wandb sync {Path(self.run.dir).parent}",
        )

    def _leave_if_overtaken(self) -> None:
        """If a copy of this folder took the wandb run further, mirroring there would replace its later work."""
        link = self.link
        try:
            theirs = wandb.Api().artifact(f"{link.entity}/{link.project}/{link.checkpoint_artifact}:latest").metadata
        except wandb.errors.CommError as error:
            if "not found" in str(error):
                return
            raise
        if theirs["step"] > self.first_step and theirs["identity"] != link.uploaded.get("latest"):
            self.link = Link.new(link.project, link.entity, link.mode)
            report(
                "problem",
                f"{link.name} is at step {theirs['step']:,}, ahead of this folder, which gets a wandb run of its own. "
                f"To go on with that one: --resume {link.name}",
            )

    def send_rows(self) -> None:
        size = self.folder.metrics.stat().st_size
        if size != self._read_bytes:
            for row in read_rows(self.folder.metrics):
                if row["global_step"] > self.link.logged_step:
                    self.run.log(row)
                    self.link.logged_step = int(row["global_step"])
            self._read_bytes = size
            self._note()

    def send_videos(self) -> None:
        for video in sorted(self.folder.videos.glob("step-*.mp4")):
            step = int(video.stem.removeprefix("step-"))
            if video.name > self.link.uploaded.get("video", "") and step <= self.link.logged_step:
                self.run.log(
                    {"global_step": self.link.logged_step, "eval/video": wandb.Video(str(video), format="mp4")}
                )
                self._note(video=video.name)

    def send_checkpoints(self) -> None:
        """Only the best and the newest, so a slow link skips the ones between."""
        checkpoints = self.folder.checkpoints.survey()[0]
        if not checkpoints:
            return
        if (
            self.folder.demos.exists() and "demos" not in self.link.uploaded
        ):  # first: no checkpoint resumes without them
            artifact = wandb.Artifact(self.link.demos_artifact, "dataset")
            artifact.add_dir(str(self.folder.demos), skip_cache=True)
            self._upload(artifact, ["latest"])
            self._note(demos=self.link.demos_artifact)
        # The best goes first, since wandb calls whatever came last `latest`.
        for alias, checkpoint in (
            ("best", max(checkpoints, key=merit)),
            ("latest", max(checkpoints, key=lambda c: c.step)),
        ):
            if self.link.uploaded.get(alias) != checkpoint.identity:
                aliases = sorted({"latest", alias})
                self._upload(self._artifact(checkpoint), aliases)
                self._note(**dict.fromkeys(aliases, checkpoint.identity))

    def _artifact(self, checkpoint: Checkpoint) -> wandb.Artifact:
        """A small run folder: this checkpoint, the settings, the metrics up to it and the town files."""
        metadata = {
            "step": checkpoint.step,
            "identity": checkpoint.identity,
            "score": checkpoint.score,
            "demos": self.folder.demos.exists(),
        }
        artifact = wandb.Artifact(self.link.checkpoint_artifact, "model", metadata=metadata)
        files = [checkpoint.path / name for name in (MANIFEST, *checkpoint.manifest["files"])]
        for file in (*files, self.folder.config, *self.folder.inputs.glob("*/*")):
            artifact.add_file(str(file), file.relative_to(self.folder.path).as_posix(), skip_cache=True)
        with tempfile.TemporaryDirectory() as scratch:
            metrics = Path(scratch) / self.folder.metrics.name
            write_rows(metrics, read_rows(self.folder.metrics), checkpoint.step)
            artifact.add_file(str(metrics), skip_cache=True)
        return artifact

    def _upload(self, artifact: wandb.Artifact, aliases: list[str]) -> None:
        logged = self.run.log_artifact(artifact, aliases=aliases)
        if self.link.mode == "online":
            logged.wait()  # the only way to learn that it failed

    def _note(self, **uploaded: str) -> None:
        with _NOTING, suppress(OSError):  # on a full disk, something is merely sent twice
            self.link.uploaded |= uploaded
            self.link.write(self.folder.wandb)

    def finish(self) -> None:
        status = json.loads(self.folder.status.read_bytes())["status"]
        self.run.summary["status"] = status
        self.run.finish(exit_code=0 if status == "finished" else 1)


_NOTING = threading.Lock()


def _keep_doing(what: str, jobs: list[Callable[[], None]], finishing: threading.Event, forever: bool = True) -> bool:
    """Until a pass that began after the run's end has succeeded, or the last tries are spent."""
    failures = late_failures = 0
    while late_failures < LAST_TRIES:
        is_last = finishing.is_set()
        try:
            for job in jobs:
                job()
        except Exception as error:
            if not failures:
                report("problem", f"{what} failed, and will be tried again: {error}")
            failures, late_failures = failures + 1, late_failures + is_last
        else:
            if failures:
                report("news", f"{what} has caught up.")
            if is_last or not forever:
                return True
            failures = 0
        finishing.wait(min(POLL_S * 2 ** min(failures, 10), LONGEST_PAUSE_S))
    return False


def main(path: str, first_step: str) -> None:
    finishing = threading.Event()
    listen(lambda _: finishing.set())
    uploader = Uploader(RunFolder(Path(path)), int(first_step))
    if not _keep_doing("Connecting", [uploader.connect], finishing, forever=False):
        return
    # Two threads, so that the curves stay live while a checkpoint crawls up a slow link.
    results: list[bool] = []
    logging_jobs = [uploader.send_rows, uploader.send_videos]
    metrics = threading.Thread(target=lambda: results.append(_keep_doing("Logging", logging_jobs, finishing)))
    metrics.start()
    results.append(_keep_doing("The upload of a checkpoint", [uploader.send_checkpoints], finishing))
    metrics.join()
    uploader.finish()
    if all(results):
        report("complete")
