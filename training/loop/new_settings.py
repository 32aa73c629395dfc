"""The settings of a new run, which may take some from the run that it starts from."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config.resolve import amend, continued, resolve
from ..config.run import ENV_SECTIONS, Settings
from ..config.source_run import acting_like, source_observations
from ..runs.locate import Located
from ..tracking.locate import locate
from ..trust.starting import admit_inherited, settings_to_inherit

log = logging.getLogger(__name__)


def new_settings(
    algo: str | None, env: str | None, preset: str | None, config: str | Path | None, changes: Mapping[str, Any] | None
) -> Settings:
    """The network of the run in `run.init_from` outranks the recipe's; `config` and `changes` outrank both.

    A run that names only where it starts from takes its algorithm, its task and all their keys from there.
    """
    changes = changes or {}
    if (run := changes.get("run.init_from")) and not (algo or env or preset or config):
        source = _source_settings(located := locate(run), changes)
        settings = admit_inherited(continued(source, changes), located, changes)
    else:
        settings = resolve(algo, env, preset, config, changes)
        if not (run := settings.run.init_from):
            return settings
        source = _source_settings(locate(run), changes)
    amended = amend(acting_like(source, settings), changes, config)
    env_keys = settings.env | {key: amended.env[key] for key in source_observations(source, settings)}
    before, settings = settings.flat(), settings.model_copy(update={"algo": amended.algo, "env": env_keys})
    if taken := [key for key, value in settings.flat().items() if value != before[key]]:
        log.info(f"To start by acting as {run} does, this run takes from it: {', '.join(taken)}.")
    return settings


def _source_settings(located: Located, changes: Mapping[str, Any]) -> Settings:
    """Its `algo.*` keys are trusted once this returns. Its servers and files are not yet."""
    source = settings_to_inherit(located, changes)
    if folder := located.folder:  # its own copies of town files, since the originals may be on another machine
        copies = {key: folder.with_inputs(source.environment, getattr(source, key)) for key in ENV_SECTIONS}
        source = source.model_copy(update=copies, deep=True)
        for stage in (source.algo.get("curriculum") or {}).get("stages", ()):
            stage["env"] = folder.with_inputs(source.environment, stage["env"])
    return source
