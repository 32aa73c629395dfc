"""Judging and filming the policy while it trains, on episodes that neither train nor test it."""

import logging
import math
from contextlib import ExitStack
from typing import Any

from ...agents.common import ranks
from ..algorithms import find_algorithm
from ..common.seeds import first_seed
from ..config.run import Settings
from ..evaluation.episodes import play_across_ranks
from ..evaluation.eval_config import EvalConfig, check_fits
from ..evaluation.likeness import Likeness
from ..evaluation.summary import means
from ..evaluation.video import record_video
from ..inference.policy import Policy
from ..runs.folder import RunFolder

log = logging.getLogger(__name__)

# Those that the task has; each breaks ties in the one before.
RANKED_BY = ("driving_score", "success", "route_completion", "return")
VIDEO_FRAMES = 300


class Validation:
    """The same episodes every time, so that checkpoints can be compared. `stack` closes its environments."""

    def __init__(self, policy: Policy, stack: ExitStack) -> None:
        settings = policy.settings
        self.policy, self.n_episodes = policy, settings.run.eval_episodes
        self.seed = first_seed(settings.run.seed, "validation")
        self.eval_config = EvalConfig.for_run(settings, policy.folder, "validation")
        self.venv: Any = None
        if settings.run.eval_every != 0:
            own_episodes = math.ceil(self.n_episodes / ranks.n_ranks())
            self.venv = stack.enter_context(self.eval_config.open(min(own_episodes, self.eval_config.batch_size)))
            check_fits(policy, self.venv, "eval_env")
        if settings.run.video_every and ranks.rank() == 0:
            self.filmed_venv = self.eval_config.open_for_video(self.venv, stack)

    def measure(self) -> dict[str, float]:
        """The task's own measures, and "likeness" to the demonstrations if that picks the best checkpoint."""
        if not ranks_by_likeness(self.policy.settings):
            return means(play_across_ranks(self.policy, self.venv, self.n_episodes, self.seed))
        likeness = Likeness(self.policy.model.demonstrations, self.venv)
        episodes = play_across_ranks(self.policy, self.venv, self.n_episodes, self.seed, [likeness])
        return {"likeness": likeness.measure()} | means(episodes)

    def record_video(self, folder: RunFolder, step: int) -> None:
        path = folder.videos / f"step-{step:012d}.mp4"
        caption = f"{self.policy.settings.algorithm}, step {step:,}, {self.eval_config.simulator} simulator"
        try:
            record_video(path, self.policy, self.filmed_venv, self.seed, caption, VIDEO_FRAMES)
        except (OSError, RuntimeError) as error:  # a run is worth more than its video
            log.warning(f"No video at step {step:,}: {str(error).strip().splitlines()[0]}")


def ranks_by_likeness(settings: Settings) -> bool:
    if settings.run.best_by != "auto":
        return settings.run.best_by == "likeness"
    return find_algorithm(settings.algorithm).always_imitates and not settings.algo.get("task_reward_weight")


def score(measured: dict[str, float]) -> list[float]:
    """Compared from the left. With likeness, the task's measures only break ties."""
    if "likeness" in measured:
        return [measured["likeness"], *(measured.get(key, 0.0) for key in RANKED_BY)]
    return [measured[key] for key in RANKED_BY if key in measured]
