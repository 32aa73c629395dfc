"""A search's Optuna study, and the loop that runs its trials."""

import logging
import time
import uuid
from contextlib import ExitStack
from pathlib import Path

import optuna
import sqlalchemy
from optuna.trial import TrialState

from ..common.console import progress_bar
from ..common.errors import InputError, RunError
from ..common.signals import immediate_signals
from ..runs.files import break_hard_link, write_atomically
from ..runs.folder import SEARCH_MARK, RunFolder
from .admitting import admit_stored_trial
from .plan import SearchPlan
from .results import draw_search, successes, write_best
from .sampling import distribution, next_trial, pruner
from .scores import FAILED, signed
from .trial import INTERRUPTED, Trial

log = logging.getLogger(__name__)

POLL_S = 0.2
ENDED = (TrialState.COMPLETE, TrialState.PRUNED)
MAX_FAILURES = 5  # the search stops if this many trials have ended, and all have failed


class Search:
    """The caller must hold the lock of the search's folder."""

    def __init__(self, plan: SearchPlan, path: Path, stack: ExitStack, trust: bool) -> None:
        self.plan, self.path, self.trust = plan, path, trust
        self.study, storage = _open_study(plan, path, stack)
        if not (mark := path / SEARCH_MARK).exists():  # tells this folder's trials from other machines'
            write_atomically(mark, uuid.uuid4().hex)
        self.machine = mark.read_text().strip()
        mine = [trial for trial in self._trials() if trial.user_attrs.get("machine") == self.machine]
        if {run.stem for run in path.glob("trials/[0-9]*")} - {f"{trial.number:04d}" for trial in mine}:
            raise InputError(
                f"{path} holds trials that this database does not know. Put storage and name back as they were, "
                "or choose another --run-dir."
            )
        study_id = storage.get_study_id_from_name(self.study.study_name)
        self.unfinished = [
            optuna.Trial(self.study, storage.get_trial_id_from_study_id_trial_number(study_id, trial.number))
            for trial in mine
            if trial.state == TrialState.RUNNING
        ]
        for trial in self.unfinished:
            admit_stored_trial(plan, trial.params, trial.number, self._folder(trial))
        self._n_ended_before = self._n_ended()

    def _folder(self, trial: optuna.Trial) -> RunFolder:
        return RunFolder(self.path / "trials" / f"{trial.number:04d}")

    def _trials(self, *states: TrialState) -> list[optuna.trial.FrozenTrial]:
        return self.study.get_trials(deepcopy=False, states=states or None)

    def _n_ended(self) -> int:
        return len(self._trials(*ENDED))

    def run(self) -> None:
        running: list[Trial] = []
        log.info(f"Search folder: {self.path}. {self._n_ended()} of {self.plan.trials} trials have ended.")
        try:
            with immediate_signals(INTERRUPTED), progress_bar(self._n_ended(), self.plan.trials, unit="trials") as show:
                while running := running + self._next_trials(self.plan.parallel - len(running)):
                    outcomes = [trial.advance() for trial in running]
                    for trial, outcome in zip(running, outcomes):
                        if outcome is not None:
                            log.info(f"Trial {trial.trial.number}: {outcome}")
                            self._write_best()
                            show(self._n_ended(), True)
                    running = [trial for trial, outcome in zip(running, outcomes) if outcome is None]
                    time.sleep(0 if any(outcomes) else POLL_S)
        finally:
            for trial in running:  # all save at once, since a scheduler may not wait long
                trial.ask_to_stop()
            for trial in running:
                trial.stop()
            draw_search(self.path / "search.png", self.plan, self._trials())
        if not (ranked := successes(self._trials())):
            self._refuse_if_all_failed()
            raise RunError(
                f"No trial reached the target. Their runs are in {self.path}. Raise trials; or, with another "
                "--run-dir, lower the target or give them more steps."
            )
        best = ranked[0]
        log.info(f"The best is trial {best.number}: {self.plan.measure} {signed(self.plan, best.value or 0):.6g}.")
        self._write_best()

    def _next_trials(self, count: int) -> list[Trial]:
        trials = [self.unfinished.pop(0) for _ in range(min(count, len(self.unfinished)))]
        while len(trials) < count and self._n_started() < self.plan.trials:
            if self._n_ended() >= self._n_ended_before + MAX_FAILURES:
                self._refuse_if_all_failed()
            trials.append(next_trial(self.plan, self.study, int(self.machine, 16) if self.plan.storage else 0))
            trials[-1].set_user_attr("machine", self.machine)
        return [Trial(self.plan, trial, self._folder(trial), self.trust) for trial in trials]

    def _refuse_if_all_failed(self) -> None:
        ended = self._trials(*ENDED)
        if ended and all(trial.value == FAILED for trial in ended):
            raise RunError(
                f"Every trial so far has failed, the last with: {ended[-1].user_attrs.get('failure')} "
                "Fix the cause and start it again; if that changes the search file, with another --run-dir."
            )

    def _n_started(self) -> int:
        """A trial that was sampled just before a kill belongs to no machine, and does not count."""
        return sum("machine" in trial.user_attrs for trial in self._trials())

    def _write_best(self) -> None:
        if ranked := successes(self._trials()):
            write_best(self.path / "best.yaml", self.plan, ranked[0])


def _open_study(plan: SearchPlan, path: Path, stack: ExitStack) -> tuple[optuna.Study, optuna.storages.RDBStorage]:
    stack.callback(optuna.logging.set_verbosity, optuna.logging.get_verbosity())
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    local = sqlalchemy.URL.create("sqlite", database=str(path.absolute() / "search.db")).render_as_string()
    for file in path.glob("search.db*"):
        break_hard_link(file)
    try:
        # A server may drop a connection that was idle during a long trial. The ping finds that, and opens a new one.
        storage = optuna.storages.RDBStorage(plan.storage or local, engine_kwargs={"pool_pre_ping": True})
        stack.callback(storage.engine.dispose)
        name = plan.name if plan.storage else "search"
        study = optuna.create_study(storage=storage, study_name=name, pruner=pruner(plan), load_if_exists=True)
    except (sqlalchemy.exc.SQLAlchemyError, ImportError, ValueError) as error:
        cause = getattr(error, "orig", None) or error.__cause__ or error  # the cause omits the URL's password
        raise InputError(
            f"The search's database cannot be opened ({str(cause).splitlines()[0]}). Check storage, a URL such as "
            "postgresql://user@host/name, and that its driver is installed."
        ) from None
    before, now = study.user_attrs.get("plan", {}), plan.identity()
    ended = study.get_trials(deepcopy=False, states=ENDED)
    # The objective and the target may still change until a trial has been scored by them, so typos can be fixed.
    free = [*(() if successes(ended) else ("minimise", "maximise")), *(() if ended else ("target",))]
    changed = [key for key in before | now if before.get(key) != now.get(key) and key not in free]
    # The database may be someone else's, and only numbers in the file's own ranges may reach a trial's settings.
    ranges = {key: distribution(parameter) for key, parameter in plan.parameters.items()}
    trials = study.get_trials(deepcopy=False)
    is_foreign = any(ranges.get(key) != drawn for trial in trials for key, drawn in trial.distributions.items())
    if (before and trials and changed) or is_foreign:
        raise InputError(
            f"This search has begun with other {', '.join(changed or ['parameters'])}. "
            "Put that back, or start a new one with "
            + ("another name and --run-dir." if plan.storage else "another --run-dir.")
        )
    study.set_user_attr("plan", now)
    return study, storage
