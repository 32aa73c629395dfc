"""A league's snapshots: sampling the next opponent, and evicting one when the pool is full."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

N_NEWEST = 10
SCORE_SMOOTHING = 0.05  # the weight of one match in a running score
MIN_WEIGHT = 0.01  # so that a beaten snapshot is still met now and then

Sampling = Literal["recent", "win_rate"]
Tallies = dict[int, list[int]]  # by the opponent's step: wins, draws and losses


@dataclass
class Snapshot:
    step: int
    player: Any
    rating: float
    tallies: Tallies = field(default_factory=dict)  # the learner's results since the previous snapshot
    learner_score: float = 0.5  # the learner's running mean score against this snapshot


def opponent_probabilities(pool: list[Snapshot], sampling: Sampling) -> np.ndarray:
    """Each snapshot's probability of being the next opponent, oldest first.

    "recent" follows football-paris: half is uniform over the pool, and half over the newest ten (or on the newest
    alone, until there are more than ten). "win_rate" favours snapshots that the learner does not beat, like AlphaStar's
    PFSP.
    """
    if sampling == "win_rate":
        weights = np.array([(1 - snapshot.learner_score) ** 2 + MIN_WEIGHT for snapshot in pool])
        return weights / weights.sum()
    shares, n_newest = np.full(len(pool), 0.5 / len(pool)), N_NEWEST if len(pool) > N_NEWEST else 1
    shares[-n_newest:] += 0.5 / n_newest
    return shares


def index_to_evict(steps: list[int], size: int, playing: Collection[int]) -> int | None:
    """The snapshot whose removal leaves the smallest gap, if any. The first, the newest and those in a match stay."""
    older = range(1, len(steps) - max(min(N_NEWEST, size // 2), 1))
    free = [index for index in older if steps[index] not in playing]
    return min(free, key=lambda index: steps[index + 1] - steps[index - 1], default=None)


def add_tallies(into: Tallies, more: Tallies) -> None:
    for step, counts in more.items():
        into[step] = [old + new for old, new in zip(into.get(step, (0, 0, 0)), counts)]
