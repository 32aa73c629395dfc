"""The settings of a new run, which may take some from the run that it starts from."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .runs.locate import locate
from .settings.resolve import continued, resolve
from .settings.run import ENV_SECTIONS, Settings


def new_settings(
    algo: str | None, env: str | None, preset: str | None, config: str | Path | None, changes: Mapping[str, Any] | None
) -> Settings:
    """A run that names only where it starts from takes its algorithm, its task and their keys from there."""
    teacher = (changes or {}).get("run.init_from")
    if teacher and not (algo or env or preset or config):
        located = locate(teacher)
        theirs = located.policy_checkpoint().settings
        if folder := located.folder:  # its own copies of town files, since the originals may be on another machine
            copies = {key: folder.with_inputs(theirs.environment, getattr(theirs, key)) for key in ENV_SECTIONS}
            theirs = theirs.model_copy(update=copies, deep=True)
            for stage in (theirs.algo.get("curriculum") or {}).get("stages", ()):
                stage["env"] = folder.with_inputs(theirs.environment, stage["env"])
        return continued(theirs, changes or {})
    return resolve(algo, env, preset, config, changes)
