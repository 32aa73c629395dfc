"""The main function of every rank but rank 0. Such a rank gets its settings from rank 0, and writes nothing."""

from contextlib import ExitStack
from pathlib import Path

import tenacity

from ....agents.common import ranks
from ...common.errors import RunError
from ...common.process_group import broadcast
from ...common.signals import deferred_signals
from ...config.plan import Plan
from ...config.run import Settings
from ...runs.checkpoint import Checkpoint
from ...runs.folder import RunFolder
from ...trust.check import trust_context
from ..demonstrations import provide_demonstrations
from ..trainer import Trainer, failure_cause

VISIBLE_WITHIN_S = 90  # a network file system may report a new file as missing for this long


def run_follower(stack: ExitStack) -> None:
    stored, path, checkpoint = broadcast()
    plan = Plan.of(Settings.model_validate(stored))
    resumed = None if checkpoint is None else Checkpoint(_wait_for(Path(checkpoint)))
    # Rank 0 has checked the trust of the source run, and may have remembered it on another machine.
    with trust_context(False, plan.task.name, plan.settings.algo["env_wrapper"], is_inherited=True):
        trainer = Trainer(plan, RunFolder(Path(path)), resumed, stack)
    with deferred_signals() as signals:
        trainer.folder = folder = RunFolder(Path(broadcast()))  # a new run's name is final only now
        _wait_for(folder.demos if plan.needs_demonstrations else folder.config)
        demonstrations = provide_demonstrations(trainer.share, folder, trainer.venv, trainer.expert)
        try:
            trainer.run_updates(demonstrations, signals, show=lambda *_: None, draw=lambda: None)
        except Exception as error:
            if cause := failure_cause(error, trainer.model.num_timesteps):
                raise RunError(cause) from error
            raise


def _wait_for(path: Path) -> Path:
    retrying = tenacity.Retrying(stop=tenacity.stop_after_delay(VISIBLE_WITHIN_S), wait=tenacity.wait_fixed(1))
    try:
        retrying(path.stat)
    except tenacity.RetryError:
        raise RunError(
            f"Rank {ranks.rank()} cannot see {path}. Put --run-dir where all machines can read it."
        ) from None
    return path
