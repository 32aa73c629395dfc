"""The snapshots of a league: which one plays next, and which one makes room."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

NEWEST = 10
RECENCY = 0.05  # the weight of one match in a running score
LEAST_WEIGHT = 0.01  # so that a beaten snapshot is still met now and then

Sampling = Literal["recent", "win_rate"]
Tallies = dict[int, list[int]]  # by the opponent's step: wins, draws and losses


@dataclass
class Snapshot:
    step: int
    player: Any
    rating: float
    tallies: Tallies = field(default_factory=dict)  # the learner's, since the snapshot before this one
    learner_score: float = 0.5  # against it, lately


def chances(pool: list[Snapshot], sampling: Sampling) -> np.ndarray:
    """Of each snapshot, oldest first, to be the next opponent.

    "recent" is football-paris's: half for all alike, and half for the newest ten; while there are no more than ten, for
    the newest alone. "win_rate" favours those that the learner does not beat, as AlphaStar's does.
    """
    if sampling == "win_rate":
        weights = np.array([(1 - snapshot.learner_score) ** 2 + LEAST_WEIGHT for snapshot in pool])
        return weights / weights.sum()
    shares, n_newest = np.full(len(pool), 0.5 / len(pool)), NEWEST if len(pool) > NEWEST else 1
    shares[-n_newest:] += 0.5 / n_newest
    return shares


def spare(steps: list[int], size: int, playing: Collection[int]) -> int | None:
    """The index of the snapshot that leaves the smallest gap. The first, the newest and those in a match stay."""
    older = range(1, len(steps) - max(min(NEWEST, size // 2), 1))
    free = [index for index in older if steps[index] not in playing]
    return min(free, key=lambda index: steps[index + 1] - steps[index - 1], default=None)


def add_tallies(into: Tallies, more: Tallies) -> None:
    for step, counts in more.items():
        into[step] = [old + new for old, new in zip(into.get(step, (0, 0, 0)), counts)]
