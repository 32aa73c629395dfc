"""The work of every rank but the first, which tells it what to train. It writes nothing."""

import time
from contextlib import ExitStack
from pathlib import Path

from ....agents.common import ranks
from ...common.errors import RunError
from ...common.process_group import broadcast
from ...common.signals import deferred_signals
from ...config.plan import Plan
from ...config.run import Settings
from ...runs.checkpoint import Checkpoint
from ...runs.folder import RunFolder
from ...trust.gate import trust_context
from ..demonstrations import provide_demonstrations
from ..trainer import Trainer, failure_cause

STALE_S = 90  # for which a network file system may go on saying that a new file is not there


def run_follower(stack: ExitStack) -> None:
    stored, path, checkpoint = broadcast()
    plan = Plan.of(Settings.model_validate(stored))
    resumed = None if checkpoint is None else Checkpoint(_once_visible(Path(checkpoint)))
    # The first rank has admitted the run that this one starts from, and may remember that on another machine.
    with trust_context(False, plan.task.name, plan.settings.algo["env_wrapper"], is_inherited=True):
        trainer = Trainer(plan, RunFolder(Path(path)), resumed, stack)
    with deferred_signals() as signals:
        trainer.folder = folder = RunFolder(Path(broadcast()))  # a new run's name is settled only now
        _once_visible(folder.demos if plan.needs_demonstrations else folder.config)
        demonstrations = provide_demonstrations(trainer.share, folder, trainer.venv)
        try:
            trainer.run_updates(demonstrations, signals, show=lambda *_: None, draw=lambda: None)
        except Exception as error:
            if cause := failure_cause(error, trainer.model.num_timesteps):
                raise RunError(cause) from error
            raise


def _once_visible(path: Path) -> Path:
    deadline = time.monotonic() + STALE_S
    while not path.exists():
        if time.monotonic() > deadline:
            raise RunError(f"Rank {ranks.rank()} cannot see {path}. Put --run-dir where all machines can read it.")
        time.sleep(1)
    return path
