"""Training one run in its folder, from the start or from a checkpoint."""

import logging
import shlex
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from sb3_contrib import MaskablePPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import set_random_seed

from ...agents.common import ranks
from ...agents.demos.store import Demonstrations
from ...envs.common.batch import SimulatorGone, SimulatorLost
from ...wrappers.masks import MaskError, gives_masks
from ...wrappers.vec.subproc.handle import WorkerError
from ..build.envs import Wrapping
from ..build.models import build_model
from ..build.preprocessing import check_images_are_scaled, preprocess
from ..build.vec_envs import build_vec_env, monitored, worker_options
from ..common.console import progress_bar
from ..common.errors import DISK_FULL, InputError, Interrupted, RunError, write_failure
from ..common.machine import find_device, keep_freed_memory, thread_count, torch_threads, train_on
from ..common.process_group import broadcast, gather
from ..common.seeds import first_seed
from ..common.signals import deferred_signals
from ..config.curriculum import CurriculumSettings
from ..config.run import Settings
from ..curriculum.building import build_curriculum
from ..environments import find_environment
from ..inference.policy import Policy
from ..runs.checkpoint import Checkpoint
from ..runs.curves import draw_curves
from ..runs.folder import RunFolder
from ..runs.league_table import write_league
from ..runs.metrics import read_rows, write_rows
from ..selfplay import build_league, has_league, seated_for_training
from ..teachers import build_callbacks, check_callbacks
from ..tracking.mirror import Mirror
from .data_parallel.restarts import remember_run
from .data_parallel.shares import DataParallelCallback, check_ranks, own_share
from .demonstrations import check_demonstrations, provide_demonstrations
from .episode_log import SuccessLog
from .guards import FiniteSteps
from .init_from import take_networks
from .supervisor import Supervisor, TargetReached
from .validation import Validation

log = logging.getLogger(__name__)


class Trainer:
    """Making one builds and checks everything, and writes nothing. `stack` closes what it opens.

    :param gives_wandb_mode: `run.wandb` comes from this command, and not from a stored run.
    """

    def __init__(
        self,
        settings: Settings,
        folder: RunFolder,
        checkpoint: Checkpoint | None,
        stack: ExitStack,
        gives_wandb_mode: bool = False,
    ) -> None:
        self.settings, self.folder, self.checkpoint = settings, folder, checkpoint
        self.share = settings = own_share(settings)
        check_ranks(checkpoint)
        if ranks.rank() == 0:  # the others wait in `follow`
            broadcast(
                [
                    self.settings.model_dump(),
                    str(folder.path.absolute()),
                    checkpoint and str(checkpoint.path.absolute()),
                ]
            )
        self.environment, run = find_environment(settings.environment), settings.run
        self.simulator = self.environment.simulator(settings.env)
        self.first_step = 0 if checkpoint is None else checkpoint.step
        train_on(device := find_device(run.device))
        self.mirror = Mirror(run.model_copy(update={"wandb": "off"}) if ranks.rank() else run, gives_wandb_mode)
        keep_freed_memory()

        keys = folder.with_inputs(settings.environment, settings.env)
        keys |= self.environment.for_two if has_league(settings) else {}
        options = worker_options(run, run.n_envs)
        options["stages"] = [folder.with_inputs(settings.environment, changes) for changes in settings.stages()]
        self.venv = build_vec_env(settings.environment, keys, run.n_envs, Wrapping.of(settings.algo), **options)
        self.venv = seated_for_training(stack.enter_context(closing(self.venv)), settings)
        if ranks.rank() == 0 and not folder.demos.exists():
            check_demonstrations(settings, self.venv)

        stack.enter_context(torch_threads(thread_count(run.threads, self.venv.observation_space)))
        if checkpoint is None:
            check_images_are_scaled(settings.algo, self.venv.observation_space)
        monitor = monitored(self.venv, settings.algo.get("monitor_kwargs", {}).get("info_keywords", ()))
        self.model = build_model(settings, preprocess(monitor, settings.algo), device, run.seed)
        if isinstance(self.model, MaskablePPO) and not gives_masks(self.venv):
            self.venv.reset()  # its first info may have one
        check_callbacks(settings, self.model)
        # Episodes that have to restart on resuming should not be the run's first ones again.
        seed = first_seed(run.seed, "restart", self.first_step) if self.first_step else first_seed(run.seed, "training")
        self.venv.seed(seed + ranks.rank() * run.n_envs)
        if run.init_from and checkpoint is None:
            take_networks(self.model, self.venv, settings, run.init_from)
        self.validation = Validation(Policy(self.model, settings, folder), stack)
        self.curriculum = {"curriculum": build_curriculum(self.validation.policy, stack)} if settings.stages() else {}
        self.league = {"league": build_league(self.model, settings)} if has_league(settings) else {}
        gather(None)  # nothing is written until every rank has passed its checks

    def train(self) -> None:
        """The folder must be locked."""
        settings, folder = self.settings, self.folder
        log.info(
            f"{settings.algorithm} on {settings.environment}. Simulator: {self.environment.introduction(settings.env)}."
        )
        self._introduce_servers()
        if gives_masks(self.venv) and not self.validation.policy.heeds_masks:
            log.info(
                f"{settings.algorithm} does not read action masks, so a masked choice becomes the next legal action. "
                "maskable_ppo and recurrent_ppo choose among the legal ones, which is easier to learn."
            )
        if ranks.n_ranks() > 1:
            log.info(f"{ranks.n_ranks()} ranks, with {self.share.run.n_envs} environments each.")
        log.info(f"Run folder: {folder.path}" + (f", resumed at step {self.first_step:,}" if self.checkpoint else ""))
        log.info(self.mirror.introduction(folder))
        if self.environment.uses_test(settings.env) or self.environment.uses_test(settings.eval_env):
            log.warning("This run trains or validates where evaluate.py tests, so its test figures will flatter it.")
        # Before anything is written, so that a run whose demonstrations are refused stays as it was.
        kept = provide_demonstrations(self.share, folder, self.venv) if folder.demos.exists() else None
        with deferred_signals() as signals, ExitStack() as stack:
            try:
                folder.write_settings(settings)  # first: from here on, the folder can be resumed
                remember_run(folder.path)  # for torchrun's restarts
                stack.enter_context(folder.marked_as_last())
                folder.keep_inputs(settings)
                self._report("running")
                self._learn(kept, signals, stack)
            except InputError:
                raise
            except KeyboardInterrupt as interruption:
                self._close("interrupted", str(interruption) or "Interrupted.")
                raise
            except Exception as error:
                cause = failure_cause(error, self.model.num_timesteps)
                self._close("failed", cause or f"{type(error).__name__}: {error}")
                if cause:
                    raise RunError(
                        f"{cause} The checkpoints saved so far stay in {folder.checkpoints.path}."
                    ) from error
                raise
            self._close("finished", None)
            if signals:
                raise Interrupted(signals[0], "Interrupted, but the run had reached its end.")

    def _introduce_servers(self) -> None:
        settings, eval_config = self.settings, self.validation.eval_config
        if not (eval_config.servers or self.environment.servers(settings.env)):
            return
        if settings.run.eval_every != 0:
            log.info(f"Validation: {self.environment.introduction(eval_config.keys)}.")
        else:
            cure = "Set run.eval_every" if eval_config.servers else "Give --eval-server"
            log.warning(f"Nothing is validated, so the last checkpoint counts as the best. {cure} to change that.")
        if command := settings.env.get("server_restart"):
            log.info(f"A lost server is restarted with: {shlex.join(command)}")

    def _learn(self, demonstrations: Demonstrations | None, signals: list[int], stack: ExitStack) -> None:
        folder, steps = self.folder, self.settings.run.steps
        if demonstrations is None:
            demonstrations = provide_demonstrations(self.share, folder, self.venv)
        broadcast(str(folder.path.absolute()))  # the others may read it now
        write_rows(folder.metrics, read_rows(folder.metrics), self.first_step)
        stack.enter_context(self.mirror.running(folder, self.first_step))
        with progress_bar(self.first_step, steps) as show:
            self.run_updates(demonstrations, signals, show, self._draw)

    def run_updates(
        self,
        demonstrations: Demonstrations | None,
        signals: list[int],
        show: Callable[[int, bool], None],
        draw: Callable[[], None],
    ) -> None:
        """The part of training that every rank does."""
        in_step = [DataParallelCallback(self.model)] if ranks.n_ranks() > 1 else []
        callbacks = build_callbacks(self.share, self.model, demonstrations) | self.curriculum | self.league
        if ranks.rank():  # or all would draw the same actions and minibatches
            set_random_seed(first_seed(self.settings.run.seed, "rank", ranks.rank()))
        options: dict[str, Any] = {"log_interval": None}  # the supervisor decides when to log
        if isinstance(self.model, MaskablePPO) and not gives_masks(self.venv):
            log.warning(f"{self.settings.environment} gives no action mask, so every action is always allowed.")
            options["use_masking"] = False
        supervisor = Supervisor(
            self.settings, self.folder, self.validation, callbacks, self.checkpoint, signals, show, draw
        )
        in_order: list[BaseCallback] = [
            *in_step,
            supervisor.opening,
            FiniteSteps(),
            *callbacks.values(),
            SuccessLog(),
            supervisor,
        ]
        try:
            with suppress(TargetReached):  # the supervisor has saved the last checkpoint
                self.model.learn(self.settings.run.steps, callback=in_order, **options)
        except InputError as error:  # from the user's own code. Now there is work to keep: it is a failure.
            raise RunError(str(error)) from error

    def _report(self, status: str, cause: str | None = None) -> None:
        step = max(self.model.num_timesteps, self.first_step)
        self.folder.write_status(status, cause=cause, step=step, simulator=self.simulator)

    def _draw(self) -> None:
        title = f"{self.settings.algorithm} on {self.settings.environment} ({self.simulator} simulator)"
        plan = CurriculumSettings.model_validate(self.settings.algo.get("curriculum") or {})
        title, stages = f"{title}, seed {self.settings.run.seed}", [stage.label for stage in plan.stages]
        draw_curves(self.folder.curves, read_rows(self.folder.metrics), title, stages)
        for league in self.league.values():
            if league.pool:  # or else a resumed run has failed before it could load its own
                write_league(self.folder.league, league.table(), title)

    def _close(self, status: str, cause: str | None) -> None:
        with suppress(OSError):  # on a full disk, the first error is the one to show
            self._report(status, cause)
            self._draw()


def failure_cause(error: Exception, step: int) -> str | None:
    """An explanation, for the failures that need no traceback."""
    text = str(error)
    if isinstance(error, ValueError) and "to satisfy the constraint" in text:  # torch's check of a distribution
        error, text = FloatingPointError(), "The policy's output is NaN or out of range."
    if isinstance(error, FloatingPointError):
        return (
            f"Training stopped at step {step:,}. {text} Check the environment's numbers, or lower algo.learning_rate."
        )
    if isinstance(error, OSError) and error.errno in DISK_FULL:
        return write_failure(error, "The run folder")
    return (
        text
        if isinstance(error, RunError | MaskError | ranks.RankLost | WorkerError | SimulatorLost | SimulatorGone)
        else None
    )
