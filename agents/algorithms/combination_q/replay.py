"""The replay buffer of `CombinationQ`, which takes the finished episodes of an `EpisodeBuffer`."""

from typing import NamedTuple

import numpy as np

from ..dmc.buffer import Steps, concatenate, select


class Transitions(NamedTuple):
    steps: Steps  # "observations" and "actions"
    rewards: np.ndarray  # (batch,) the discounted sum until the decision from which the target bootstraps
    continues: np.ndarray  # bool (batch,) whether the episode has that decision
    next_observations: dict[str, np.ndarray]  # at that decision, for the rows that continue


class DecisionReplay:
    """The newest decisions of finished episodes. Those of one player in one episode are stored in a row.

    A decision's successor is the same player's next one. The next mover's value would not do where hands are hidden,
    since it knows nothing of this player's hand.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.steps: Steps | None = None

    def __len__(self) -> int:
        return 0 if self.steps is None else len(self.steps["actions"])

    def add(self, finished: Steps, players: np.ndarray) -> None:
        """`finished` is that of an `EpisodeBuffer`, and `players` says who made each of its decisions."""
        chains = np.stack([players, finished["episodes"], finished["envs"]])
        order = np.lexsort(chains)  # it is stable, so each chain stays in the order of time
        is_last = np.append(np.diff(chains[:, order]).any(axis=0), True)
        rows, lasts, returns = np.arange(len(order)), np.flatnonzero(is_last), finished["returns"][order]
        new = select({key: finished[key] for key in ("observations", "actions")}, order)
        new["rewards"] = returns - np.where(is_last, 0, np.roll(returns, -1))
        new["n_later"] = lasts[np.searchsorted(lasts, rows)] - rows
        self.steps = select(new if self.steps is None else concatenate([self.steps, new]), slice(-self.capacity, None))

    def transitions(self, rows: np.ndarray, n_steps: int, gamma: float) -> Transitions:
        """The `n_steps`-step transitions that start at these rows."""
        assert self.steps is not None
        n_later, ahead = self.steps["n_later"][rows], np.arange(n_steps)
        rewards = self.steps["rewards"].take(rows[:, None] + ahead, mode="clip")
        sums = (rewards * (ahead <= n_later[:, None]) * gamma**ahead).sum(axis=1).astype(np.float32)
        continues = n_later >= n_steps
        next_observations = select(self.steps["observations"], rows[continues] + n_steps)
        return Transitions(select(self.steps, rows), sums, continues, next_observations)
