"""Upload checkpoints as wandb Artifacts, and delete the versions that have no alias.

`<id>-checkpoint` has the aliases `best` and `latest`. A large training state, such as a replay buffer, is left out of
it, and is uploaded less often to `<id>-training`, with everything else that resuming needs.
"""

import math
import re
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import wandb

from ..runs.checkpoint import Checkpoint
from ..runs.folder import RunFolder
from .client import report
from .contents import TRAINING, best_and_latest, checkpoint_files, files_in, large_training_bytes, link_files, stage_run
from .link import Link

LARGE_BYTES_PER_S = 100_000  # the mean rate at which large training states are sent: 60 MB every ten minutes


class RunMissing(Exception):
    """The server has no run of this name."""


def find_run(name: str) -> Any:
    try:
        return wandb.Api().run(name)
    except wandb.errors.CommError as error:
        if "Could not find run" in str(error):
            raise RunMissing(name) from None
        raise


def artifact_names(link: Link) -> dict[str, str]:
    """Return `artifact:alias` for each key of `Link.uploaded` that is an Artifact."""
    kinds = {"best": "checkpoint", "latest": "checkpoint", "training": "training", "demos": "demos"}
    return {key: f"{link.artifact(kind)}:{'best' if key == 'best' else 'latest'}" for key, kind in kinds.items()}


def aliased_versions(link: Link) -> dict[str, wandb.Artifact]:
    """Return the versions that wandb holds now, by the keys of `artifact_names`."""
    found = {f"{_collection(version)}:{alias}": version for version in _own_versions(link) for alias in version.aliases}
    return {key: found[name] for key, name in artifact_names(link).items() if name in found}


def _own_versions(link: Link) -> list[wandb.Artifact]:
    """Return the versions of the mirror's three Artifacts that this wandb run logged."""
    names = [link.artifact(kind) for kind in ("checkpoint", "training", "demos")]
    logged = find_run(link.name).logged_artifacts()
    return [v for v in logged if _collection(v) in names and v.state == "COMMITTED"]


def _collection(version: wandb.Artifact) -> str:
    return version.name.partition(":")[0]


def _is_in_a_registry(version: wandb.Artifact) -> bool:
    try:
        return bool(version.linked_artifacts)
    except Exception as error:
        if re.search("Cannot query field|unsupported", str(error)):  # a server that has no registries
            return False
        raise


class _PendingVersion(NamedTuple):
    key: str  # best, latest or training
    checkpoint: Checkpoint
    files: dict[str, Path]
    is_policy_only: bool = False


class ArtifactSender:
    """Uploads the checkpoints of an online run.

    :param scratch: the folder in which files are staged for upload.
    :param record: records in `link.uploaded` what has arrived.
    :param best_step: the step of the best policy on wandb. A run that resumed from an earlier training state does not
        replace that policy until it has reached this step again.
    """

    def __init__(
        self, folder: RunFolder, link: Link, run: Any, scratch: Path, record: Callable[..., None], best_step: int
    ) -> None:
        self.folder, self.link, self.run, self.scratch, self.record = folder, link, run, scratch, record
        self._best_step, self._training_sent_at = best_step, -math.inf
        self._may_have_old_versions = True
        self._has_warned = False

    def send(self, is_last: bool) -> None:
        """Upload only the best and the newest checkpoint, so that a slow connection skips the others."""
        if due := self._due(is_last):
            with tempfile.TemporaryDirectory(dir=self.scratch) as staging:
                try:
                    for version in due:
                        stage_run(self.folder, version.files, version.checkpoint.step, Path(staging, version.key))
                except FileNotFoundError:
                    if all(file.parent.exists() for version in due for file in version.files.values()):
                        raise
                    return  # training has just pruned one of them, so the next pass finds a newer one
                find_run(self.link.name)  # an upload to a deleted run would be retried for minutes
                has_demos = self._send_demos(Path(staging))  # first: no checkpoint resumes without them
                for version in due:
                    self._send_version(version, Path(staging, version.key), has_demos)
        if self._may_have_old_versions:
            self._delete_old_versions()

    def _due(self, is_last: bool) -> list[_PendingVersion]:
        if (pair := best_and_latest(self.folder)) is None:
            return []
        (best, latest), sent = pair, self.link.uploaded
        large_bytes = max(map(large_training_bytes, pair))

        def version(key: str, checkpoint: Checkpoint) -> _PendingVersion:
            is_complete = not large_bytes and (checkpoint.path / TRAINING).exists()
            return _PendingVersion(key, checkpoint, checkpoint_files(checkpoint, is_complete), not is_complete)

        # The best goes before the newest, since wandb calls whatever came last `latest`.
        due = [version("best", best)] if sent.get("best") != best.identity and latest.step >= self._best_step else []
        if (best.identity if due else sent.get("latest")) != latest.identity:
            due.append(version("latest", latest))
        has_waited = time.monotonic() - self._training_sent_at >= large_bytes / LARGE_BYTES_PER_S
        if large_bytes and sent.get("training") != latest.identity and (is_last or has_waited):
            training = _PendingVersion(
                "training", latest, checkpoint_files(best, False) | checkpoint_files(latest, True)
            )
            # Small uploads go first, except the first time, when they would replace the only resumable version.
            due = [*due, training] if "training" in sent else [training, *due]
        return due

    def _send_demos(self, staging: Path) -> bool:
        """Upload the demonstrations once. Return whether the run has any."""
        files = files_in(self.folder, self.folder.demos)
        if files and "demos" not in self.link.uploaded:
            link_files(self.folder, files, staging)
            self._upload(wandb.Artifact(self.link.artifact("demos"), "dataset"), RunFolder(staging).demos, ["latest"])
            self.record(demos=self.link.artifact("demos"))
        return bool(files)

    def _send_version(self, version: _PendingVersion, staged: Path, has_demos: bool) -> None:
        checkpoint = version.checkpoint
        metadata = {
            "step": checkpoint.step,
            "identity": checkpoint.identity,
            "score": checkpoint.score,
            "demos": has_demos,
            "policy_only": version.is_policy_only,
        }
        kind, artifact_type = ("training", "run") if version.key == "training" else ("checkpoint", "model")
        aliases = ["best", "latest"] if version.key == "best" else ["latest"]
        self._upload(wandb.Artifact(self.link.artifact(kind), artifact_type, metadata=metadata), staged, aliases)
        if version.key == "training":
            self.record(training=checkpoint.identity)
            self._training_sent_at = time.monotonic()
        else:
            self.record(**dict.fromkeys(aliases, checkpoint.identity))

    def _upload(self, artifact: wandb.Artifact, staged: Path, aliases: list[str]) -> None:
        artifact.add_dir(str(staged), skip_cache=True, policy="immutable")  # else the client makes two copies
        self.run.log_artifact(artifact, aliases=aliases).wait()  # waiting is the only way to learn that it failed
        self._may_have_old_versions = True

    def _delete_old_versions(self) -> None:
        """Delete versions with no alias, tag or registry link. After a failure, try again at the next upload."""
        self._may_have_old_versions = False
        try:
            for version in _own_versions(self.link):
                if not (version.aliases or version.tags or _is_in_a_registry(version)):
                    version.delete(delete_aliases=False)  # so the server refuses, if a user has just added one
        except RunMissing:
            raise
        except Exception as error:
            if not self._has_warned:
                report("problem", f"Older checkpoints could not be deleted, and still take up storage: {error}")
            self._has_warned = True
