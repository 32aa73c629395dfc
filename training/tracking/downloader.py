"""The helper process that turns a wandb run back into a run folder."""

from pathlib import Path

import wandb

from ..runs.checkpoint import Checkpoint
from ..runs.folder import RunFolder
from .helper import listen, report
from .link import Link


def main(entity: str, project: str, run_id: str, path: str, *aliases: str) -> None:
    listen(lambda _: None)
    folder, link = RunFolder(Path(path)), Link(run_id, project, entity)
    try:
        api = wandb.Api()
        artifacts = {alias: api.artifact(f"{entity}/{project}/{link.checkpoint_artifact}:{alias}") for alias in aliases}
        report("found")
        for alias, artifact in artifacts.items():  # a later one's settings and metrics replace an earlier one's
            artifact.download(path, skip_cache=True)
            link.uploaded[alias] = Checkpoint(folder.checkpoints.place_for(artifact.metadata["step"])).identity
        if "latest" in artifacts and artifacts["latest"].metadata["demos"]:
            api.artifact(f"{entity}/{project}/{link.demos_artifact}:latest").download(
                str(folder.demos), skip_cache=True
            )
            link.uploaded["demos"] = link.demos_artifact
        link.write(folder.wandb)
    except Exception as error:
        report("problem", error)
    else:
        report("complete")
