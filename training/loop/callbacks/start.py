"""What happens at the start of training and of each rollout, before the methods' callbacks run."""

import logging
import time
from collections.abc import Iterable, Iterator
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from ....agents.common import internals
from ...common.console import PLAIN_LINE_S
from ...common.errors import Interrupted
from .checkpoint import CheckpointCallback

log = logging.getLogger(__name__)


class PreparationCallback(BaseCallback):
    """Restores the RNG state, and runs the `preparation()` of each callback that has one.

    That is a generator for long work before the first step. It yields a line of progress wherever it could be saved.
    """

    def __init__(self, checkpoints: CheckpointCallback, callbacks: Iterable[BaseCallback]) -> None:
        super().__init__()
        self.checkpoints, self.due = checkpoints, checkpoints.due
        self._preparing: list[Any] = [each for each in callbacks if hasattr(each, "preparation")]

    def _on_rollout_start(self) -> None:
        self.checkpoints.restore_rng_state()
        for callback in self._preparing:
            self._run_to_end(callback.preparation())

    def _run_to_end(self, preparation: Iterator[str]) -> None:
        shown = time.monotonic()
        for progress in preparation:
            self.due.show_progress(0, False)
            if number := self.due.received_signal():
                self.checkpoints.save(0, None)
                raise Interrupted(number, f"Saved. {progress}. To go on: --resume {self.checkpoints.folder.path}")
            if time.monotonic() - shown > PLAIN_LINE_S:
                log.info(progress)
                shown = time.monotonic()

    def _on_step(self) -> bool:
        return True


class PretrainedCallback(BaseCallback):
    """Makes a model whose networks come from `--init-from` start by acting as its source run did."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        internals.act_from_first_step(model)
        # `learn` begins with a reset, which must not move the statistics that came with the networks.
        normaliser = model.get_vec_normalize_env()
        self._paused = normaliser if normaliser is not None and normaliser.training else None
        if self._paused is not None:
            self._paused.training = False

    def _on_training_start(self) -> None:
        if self._paused is not None:
            self._paused.training = True

    def _on_step(self) -> bool:
        return True
