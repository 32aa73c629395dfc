"""What happens between two updates, where a model's state is whole: logging, validating, saving and stopping."""

import gc
import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import KVWriter, Logger

from ...agents.common import ranks
from ..build.model_state import load_policy_state, load_training_state, policy_state, training_state
from ..common.console import PLAIN_LINE_S
from ..common.errors import Interrupted, RunError, write_failure
from ..common.process_group import gather
from ..common.seeds import get_rng_state, set_rng_state
from ..config.run import Settings
from ..environments import find_environment
from ..runs.checkpoint import Checkpoint
from ..runs.folder import RunFolder
from ..runs.metrics import append_row
from .guards import require_finite_losses, require_finite_weights, warn_if_never_updated, weights_checksum
from .init_from import act_from_first_step
from .schedules import Progress, describe_new_total
from .validation import Validation, score

log = logging.getLogger(__name__)

CURVES_S = 45.0  # the least time between two drawings of the curves, which take about a second


class TargetReached(Exception):
    """Ends `learn` between two updates, after the last checkpoint. SB3 itself can stop only after another step."""


class Supervisor(BaseCallback):
    """Nothing that it does changes what the model learns, so it may save at any update.

    A resumed run calls `learn` with its whole total, like a new one, and is put back in its place from here.
    That keeps SB3's schedules straight. Of several ranks, each does its part, and the first alone writes.
    """

    model: Any

    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        validation: Validation,
        callbacks: Mapping[str, BaseCallback],
        checkpoint: Checkpoint | None,
        signals: list[int],
        show_progress: Callable[[int, bool], None],
        draw_curves: Callable[[], None],
    ) -> None:
        super().__init__()
        self.folder, self.validation, self.callbacks = folder, validation, callbacks
        self.checkpoint, self.signals, self.show_progress = checkpoint, signals, show_progress
        self.settings, self.writes = settings, ranks.rank() == 0
        self.reviewed_step = -1 if checkpoint is None else checkpoint.step
        self.started = time.monotonic() - (0.0 if checkpoint is None else checkpoint.manifest["seconds"])
        self._generators: dict[str, Any] | None = None
        self._extras: dict[str, float] = {}
        self._saving_s = 0.0
        self._draw_curves, self._drawn_at = draw_curves, time.monotonic()
        self.opening = _AtRolloutStart(self._open_rollout)  # comes before all other callbacks, as this comes after
        # `learn` begins with a reset, which must not move the statistics that came with another run's networks.
        normaliser = validation.policy.model.get_vec_normalize_env()
        self._paused = normaliser if settings.run.init_from and normaliser and normaliser.training else None
        if self._paused is not None:
            self._paused.training = False

    def _on_training_start(self) -> None:
        self.model.set_logger(Logger(None, [_RowWriter(self._write_row)] if self.writes else []))
        self.progress = Progress(self.model, self.settings.run.steps)
        if self._paused is not None:
            self._paused.training = True
        if self.settings.run.init_from:
            act_from_first_step(self.model)
        if self.checkpoint is not None:
            self._resume(self.checkpoint)
        self._first_weights = weights_checksum(self.model)

    def _resume(self, checkpoint: Checkpoint) -> None:
        load_policy_state(self.model, checkpoint.read("policy"))
        state = checkpoint.read("training")
        state = [state, *state.get("other_ranks", ())][ranks.rank()]
        load_training_state(self.model, self.callbacks, state)
        self.progress.load_state_dict(state.get("progress", {}))
        self._generators = state["generators"]
        self.model._num_timesteps_at_start = checkpoint.step
        old_total = checkpoint.settings.run.steps
        if old_total != self.settings.run.steps > checkpoint.step:
            log.info(describe_new_total(self.model, self.settings, old_total))

    def _open_rollout(self) -> None:
        if self._generators is not None:
            set_rng_state(self._generators)
            self._generators = None
        for callback in self.callbacks.values():
            if hasattr(callback, "preparation"):
                self._see_through(callback.preparation())

    def _see_through(self, preparation: Iterator[str]) -> None:
        """Long work before the first step. It yields a line of progress wherever it could be saved."""
        shown = time.monotonic()
        for progress in preparation:
            self.show_progress(0, False)
            if number := self._signal():
                self._save(0, None)
                raise Interrupted(number, f"Saved. {progress}. To go on: --resume {self.folder.path}")
            if time.monotonic() - shown > PLAIN_LINE_S:
                log.info(progress)
                shown = time.monotonic()

    def _signal(self) -> int:
        """The first that any rank has received, or 0."""
        return int(ranks.all_reduce(np.eye(ranks.n_ranks())[ranks.rank()] * (self.signals or [0])[0]).max())

    def _on_rollout_start(self) -> None:
        if any(getattr(callback, "ends_run", False) for callback in self.callbacks.values()):
            log.info(f"The run ends at step {self.model.num_timesteps:,}, since its target is reached.")
            for callback in (*self.callbacks.values(), self):
                callback.on_training_end()
            raise TargetReached
        self.progress.start_rollout()
        self._review(is_last=False)
        if self.model.use_sde:  # SB3 drew this noise just before the checkpoint, which does not hold it
            getattr(self.model, "actor", self.model.policy).reset_noise(self.model.n_envs)

    def _on_step(self) -> bool:
        self.progress.step()
        self.show_progress(self.num_timesteps, False)
        return True

    def _on_training_end(self) -> None:
        self.show_progress(self.model.num_timesteps, True)
        self._review(is_last=True)
        if self.model.num_timesteps > self.model._num_timesteps_at_start:
            warn_if_never_updated(self.model, self._first_weights)

    def _review(self, is_last: bool) -> None:
        step, previous, run = self.model.num_timesteps, self.reviewed_step, self.settings.run
        if step == previous:
            return
        self.reviewed_step = step
        signal = 0 if is_last else self._signal()
        stopping = bool(signal)

        def is_due(every: int | None, times_a_run: int = 10) -> bool:
            every = max(run.steps // times_a_run, 1) if every is None else every
            return step > 0 and every > 0 and (is_last or step // every > max(previous, 0) // every)

        require_finite_losses(self.model)
        validating = is_due(run.eval_every)
        saving = validating or stopping or step == 0 or is_due(run.checkpoint_every)
        if saving:
            require_finite_weights(self.model)
        means = self.validation.measure() if validating else {}
        if means:
            log.info(f"Step {step:,}, validation: " + ", ".join(f"{key} {mean:.4g}" for key, mean in means.items()))
        if step > 0 and (saving or is_due(run.log_every, 200)):
            self._extras = {f"eval/{key}": mean for key, mean in means.items()}
            self.model.dump_logs()
        if is_due(run.video_every) and self.writes and not stopping:
            self.validation.record_video(self.folder, step)
        if saving:
            self._save(step, score(means) if means else None)
        if saving and not is_last and time.monotonic() - self._drawn_at > CURVES_S:  # the trainer draws the last
            with _garbage_collected():
                self._draw_curves()
            self._drawn_at = time.monotonic()
        if stopping:
            raise Interrupted(signal, f"Saved at step {step:,}. To go on: --resume {self.folder.path}")

    def _write_row(self, values: dict[str, Any]) -> None:
        times = {"time/seconds": time.monotonic() - self.started, "time/saving_seconds": self._saving_s}
        mine = {key: value for key, value in values.items() if key not in ("time/time_elapsed", "time/total_timesteps")}
        append_row(self.folder.metrics, self.model.num_timesteps, mine | self._extras | times)

    def _save(self, step: int, ranking: list[float] | None) -> None:
        began, policy = time.monotonic(), self.validation.policy
        facts = {
            "step": step,
            "score": ranking,
            "seconds": round(began - self.started, 1),
            "simulator": find_environment(self.settings.environment).simulator(self.settings.env),
            "settings": self.settings.model_dump(),
            **policy.describe_task(),
        }
        training = training_state(self.model, self.callbacks)
        training |= {"generators": get_rng_state(), "progress": self.progress.state_dict()}
        if others := gather(None if self.writes else training)[1:]:
            facts["ranks"], training["other_ranks"] = ranks.n_ranks(), others
        if not self.writes:
            return
        try:
            self.folder.checkpoints.add(
                facts, {"policy": policy_state(self.model), "training": training}, self.settings.run.keep_checkpoints
            )
        except OSError as error:
            raise RunError(write_failure(error, f"The checkpoint of step {step:,}")) from error
        self._saving_s += time.monotonic() - began


@contextmanager
def _garbage_collected() -> Iterator[None]:
    """Free the reference cycles that are made inside, such as a matplotlib figure's several megabytes.

    Left to Python, they would reach its oldest generation, which a process with this many objects hardly ever collects.
    Kept in the youngest, they are freed in milliseconds.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_enabled:
            gc.enable()


class _AtRolloutStart(BaseCallback):
    def __init__(self, action: Callable[[], None]) -> None:
        super().__init__()
        self.action = action

    def _on_rollout_start(self) -> None:
        self.action()

    def _on_step(self) -> bool:
        return True


class _RowWriter(KVWriter):
    def __init__(self, write_row: Callable[[dict[str, Any]], None]) -> None:
        self.write_row = write_row

    def write(self, key_values: dict[str, Any], key_excluded: dict[str, Any], step: int = 0) -> None:
        self.write_row(key_values)
