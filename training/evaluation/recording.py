"""Record played episodes as demonstrations."""

import logging
from collections import defaultdict
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ...agents.demos.foreign.bounds import are_far_outside, bounds_of, range_of
from ...agents.demos.store import DemonstrationWriter, Steps
from ...wrappers.task_score import success_of
from ..common.errors import InputError
from .episodes import Episode, Step, play_episodes
from .predictors import Predictor

log = logging.getLogger(__name__)

# A recording is given up once this many episodes have failed, if they are more than this share of those played.
HOPELESS_COUNT, HOPELESS_SHARE = 20, 0.9


def record_episodes(
    expert: Predictor,
    venv: VecEnv,
    writer: DemonstrationWriter,
    n_episodes: int,
    first_seed: int,
    *,
    replace: bool = True,
    **options: Any,
) -> list[Episode]:
    """Play until the writer has kept `n_episodes`, and return the measures of all episodes, failed ones included.

    Each failed episode is replaced by the one with the next unused seed. A benchmark needs `replace=False`, since its
    later seeds repeat its episodes. `options` are those of `play_episodes`.
    """

    def n_replacements() -> int:
        n_failed, n_kept = writer.failures.total(), len(writer.episodes)
        if n_kept < n_episodes and n_failed >= HOPELESS_COUNT and n_failed > HOPELESS_SHARE * (n_failed + n_kept):
            raise InputError(
                f"The expert nearly always fails here: {writer.describe_failures()}, and failed episodes are never "
                "taught. See why with evaluate.py and --video. Then choose env.* keys under which it succeeds, "
                "such as less noise or a shorter episode, or another expert."
            )
        return n_failed if replace else 0

    options |= {"callbacks": [Recorder(writer)], "replay_crashed": False, "n_replacements": n_replacements}
    episodes = play_episodes(expert, venv, n_episodes, first_seed, **options)
    if writer.failures:
        sequel = ", and others take their place" if replace else ""
        log.warning(f"While recording, {writer.describe_failures()}. Those are left out{sequel}.")
    return episodes


class Recorder:
    """A callback for `play_episodes`. It keeps each episode in memory, compressed, until the episode ends.

    Actions slightly outside a `Box` are clipped, as SB3 clips a policy's. Actions far outside it are refused.
    """

    def __init__(self, writer: DemonstrationWriter) -> None:
        self.writer = writer
        self._steps: defaultdict[int, list[bytes]] = defaultdict(list)
        self._actions: defaultdict[int, list[np.ndarray]] = defaultdict(list)  # before clipping
        self._returns: defaultdict[int, float] = defaultdict(float)

    def __call__(self, step: Step) -> None:
        active, space = step.active.tolist(), self.writer.action_space
        given = stored = np.array(step.actions).reshape(-1, *space.shape or ())
        if isinstance(space, spaces.Box):
            stored = given.clip(space.low, space.high)
        packed = self.writer.pack_rows(Steps(step.observations, stored, step.rewards), active)
        for env, frame in zip(active, packed):
            self._steps[env].append(frame)
            self._actions[env].append(given[env])
            self._returns[env] += float(step.rewards[env])
        for env, observation in step.final_observations.items():
            check_action_range(np.array(self._actions.pop(env)), space, "The recorded expert gave")
            ending = bool(step.terminated[env]), success_of(step.infos[env]), step.infos[env].get("measures")
            self.writer.add_episode(self._steps.pop(env), observation, self._returns.pop(env), *ending)


def check_action_range(actions: np.ndarray, space: spaces.Space, lead: str) -> None:
    if isinstance(space, spaces.Box) and are_far_outside(actions, space):
        raise InputError(
            f"{lead} actions {range_of(actions)}, but the environment's go {bounds_of(space)}. "
            "Rescale the expert's actions to that range, and record again."
        )
