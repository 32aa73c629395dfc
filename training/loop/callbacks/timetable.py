"""What is due between two updates, the only moments at which a model's state is complete and can be saved."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList

from ....agents.common import ranks
from ...config.run import RunSettings

DEFAULT_EVALUATIONS, DEFAULT_CHECKPOINTS, DEFAULT_LOG_ROWS = 10, 10, 200  # in a run


class Timetable(BaseCallback):
    """Decides what the evaluation, logging and checkpoint callbacks do. It must come before them.

    :param last_step: the step of the checkpoint that the run resumes from, or -1.
    :param signals: the stop signals that this process has received so far.
    """

    def __init__(
        self, run: RunSettings, last_step: int, signals: list[int], show_progress: Callable[[int, bool], None]
    ) -> None:
        super().__init__()
        self.run, self.step, self.signals, self.show_progress = run, last_step, signals, show_progress
        self.is_new = self.is_last = self.evaluate = self.video = self.log = self.save = False
        self.stop_signal = 0

    def received_signal(self) -> int:
        """The first stop signal that any rank has received, or 0."""
        return int(ranks.all_reduce(np.eye(ranks.n_ranks())[ranks.rank()] * (self.signals or [0])[0]).max())

    def _on_rollout_start(self) -> None:
        self._decide(is_last=False)

    def _on_step(self) -> bool:
        self.show_progress(self.num_timesteps, False)
        return True

    def _on_training_end(self) -> None:
        self.show_progress(self.model.num_timesteps, True)
        self._decide(is_last=True)

    def _decide(self, is_last: bool) -> None:
        step, previous, run = self.model.num_timesteps, self.step, self.run
        self.step, self.is_new, self.is_last = step, step != previous, is_last
        if not self.is_new:
            return

        def is_due(every: int | None, default_count: int = 1) -> bool:
            every = max(run.steps // default_count, 1) if every is None else every
            return step > 0 and every > 0 and (is_last or step // every > max(previous, 0) // every)

        self.stop_signal = 0 if is_last else self.received_signal()
        self.evaluate = is_due(run.eval_every, DEFAULT_EVALUATIONS)
        self.video = is_due(run.video_every) and not self.stop_signal
        self.save = (
            self.evaluate or self.stop_signal > 0 or step == 0 or is_due(run.checkpoint_every, DEFAULT_CHECKPOINTS)
        )
        self.log = step > 0 and (self.save or is_due(run.log_every, DEFAULT_LOG_ROWS))


class BetweenUpdates(BaseCallback):
    """A callback that acts once between each two updates, and after the last."""

    model: Any

    def __init__(self, due: Timetable) -> None:
        super().__init__()
        self.due = due

    @abstractmethod
    def _between_updates(self) -> None: ...

    def _on_rollout_start(self) -> None:
        if self.due.is_new:
            self._between_updates()

    def _on_training_end(self) -> None:
        if self.due.is_new:
            self._between_updates()

    def _on_step(self) -> bool:
        return True


class WithoutSteps(CallbackList):
    """Runs callbacks that have nothing to do at a step, and saves the time of calling each one there."""

    def _on_step(self) -> bool:
        return True

    def update_child_locals(self, locals_: dict[str, Any]) -> None:
        pass
