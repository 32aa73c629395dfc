"""Likeness: how closely a policy's episodes match the demonstrations, from 0 to 1. It uses no reward."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv

from ...agents.common.spaces import as_parts, members
from ...agents.demos.endings import expert_endings
from ...agents.demos.store import Demonstrations
from ..common.process_group import gather
from .episodes import Step

N_STEPS = 512  # steps sampled from the policy's episodes, and as many from the demonstrations
N_COLUMNS = 256  # values sampled, at fixed random places, from a larger part such as an image
# A value is scaled by the expert's standard deviation, or by this share of the pooled one if that is larger.
MIN_SCALE = 0.2
READ_ROWS = 64  # demonstration steps read at a time, since each may be large


def energy_coefficient(distances: th.Tensor, n_first: int) -> float:
    """Return the normalised energy distance of two samples: 0 for equal distributions, 1 for ones far apart.

    `distances` is (n, n), between all points of both samples; the first sample has the first `n_first`.
    """
    across = 2 * distances[:n_first, n_first:].mean()
    within = distances[:n_first, :n_first].mean() + distances[n_first:, n_first:].mean()
    return float((1 - within / across).clamp(0, 1)) if across else 0.0


class Likeness:
    """A callback for `play_episodes`, used for one validation. `measure` is the product of two scores from 0 to 1.

    The first compares the joint distribution of observations and actions with the expert's. The second compares how
    and when episodes end, since a crash or an arrival is only one step among thousands.
    """

    def __init__(self, demonstrations: Demonstrations, venv: VecEnv) -> None:
        self.demonstrations, self.expert = demonstrations, expert_endings(demonstrations, venv)
        self._rng = np.random.default_rng(0)  # so that every checkpoint is compared on the same sample
        self._spaces = [*members(demonstrations.observation_space).values(), demonstrations.action_space]
        sizes = [int(np.prod(space.shape or ())) for space in self._spaces]
        self._columns = [self._rng.choice(size, min(size, N_COLUMNS), replace=False) for size in sizes]
        self._expert_rows = self._rng.choice(len(demonstrations), min(len(demonstrations), N_STEPS), replace=False)
        # Reservoir sampling: each step draws a random number, and the steps with the lowest numbers are kept.
        self._sample, self._cutoff = list[np.ndarray](), 1.0  # rows of (number, features)
        self._endings = np.zeros(3)  # episodes: all, terminated, and terminated by accident
        self._n_steps = 0

    def __call__(self, step: Step) -> None:
        self._n_steps += len(step.active)
        draws = self._rng.random(len(step.active))
        if (is_kept := draws < self._cutoff).any():
            features = self._features(step.observations, step.actions, step.active[is_kept])
            self._sample.extend(np.column_stack([draws[is_kept], features]))
        if len(self._sample) > 2 * N_STEPS:
            self._sample = sorted(self._sample, key=lambda row: row[0])[:N_STEPS]
            self._cutoff = self._sample[-1][0]
        for env in step.final_observations:
            terminated = bool(step.terminated[env])
            self._endings += 1, terminated, terminated and self.expert.is_accident(step.infos[env])

    def measure(self) -> float:
        """Return the likeness of the episodes that all ranks have played."""
        shares = gather({"sample": np.array(self._sample), "counts": np.append(self._endings, self._n_steps)})
        rows = sorted((row for share in shares for row in share["sample"]), key=lambda row: row[0])[:N_STEPS]
        distance = self._step_distance(np.array(rows)[:, 1:])
        return float((1 - distance) * self._ending_score(*np.sum([share["counts"] for share in shares], axis=0)))

    def _ending_score(self, n_episodes: float, n_terminated: float, n_accidents: float, n_steps: float) -> float:
        excess = n_terminated / n_episodes - self.expert.terminated
        penalty = max(excess - self.expert.unknown, n_accidents / n_episodes)
        if not self.expert.usually_terminates:  # the policy need not copy the expert's rare crashes or time limit
            return 1 - penalty
        lengths = n_steps / n_episodes, len(self.demonstrations) / len(self.demonstrations.episodes)
        return (1 - max(penalty, -excess)) * min(lengths) / max(lengths)

    def _step_distance(self, played: np.ndarray) -> float:
        chunks = (
            self.demonstrations.read(self._expert_rows[start : start + READ_ROWS])
            for start in range(0, len(self._expert_rows), READ_ROWS)
        )
        expert = [self._features(steps.observations, steps.actions, np.arange(len(steps.actions))) for steps in chunks]
        parts = th.from_numpy(np.concatenate([played, *expert])).split([len(each) for each in self._columns], dim=1)
        squares = [_squared_distances(values, space, len(played)) for values, space in zip(parts, self._spaces)]
        return energy_coefficient(th.stack(squares).sum(dim=0).sqrt(), len(played))

    def _features(self, observations: Any, actions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        parts = [*(as_parts(observations)[key] for key in members(self.demonstrations.observation_space)), actions]
        chosen = [part.reshape(len(part), -1)[np.ix_(rows, columns)] for part, columns in zip(parts, self._columns)]
        return np.concatenate(chosen, axis=1, dtype=np.float64)


def _squared_distances(values: th.Tensor, space: spaces.Space, n_played: int) -> th.Tensor:
    """Return (n, n) distances within one part of a step. The first `n_played` rows are the policy's.

    Each is a mean over columns, so that an image weighs no more than an action.
    """
    if not isinstance(space, spaces.Box):  # Hamming distance, for discrete values
        return th.cdist(values, values, p=0) / values.shape[1]
    scale = th.maximum(values[n_played:].std(dim=0, correction=0), MIN_SCALE * values.std(dim=0)).clamp(min=1e-6)
    standardised = (values - values.mean(dim=0)) / scale
    return th.cdist(standardised, standardised).square() / values.shape[1]
