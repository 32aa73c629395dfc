"""A search over plays: fixed sequences of actions from the start of an episode.

A policy gradient improves the first way to succeed that it meets, and stops trying others. This search keeps many
plays, drops a new one at its first failure, and so tries thousands of them in as many episodes.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

MAX_EPISODE_STEPS = 150  # plays are no use in longer episodes
FAMILY_ACTIONS = 2  # plays are of one family if they agree in this many actions, waiting left out
MAX_TRIALS = 16  # in a row, of a promising play
# The shares of the search's time at which it starts to vary plays, and at which it only compares the best.
VARY_FROM, COMPARE_FROM = 0.15, 0.9
NEW_SHARE, RETRY_SHARE = 0.15, 0.2  # of the plays that are chosen between those times
FIRST_BREADTH, LAST_BREADTH = 12.0, 1.5  # the mean rank of the family that is varied


@dataclass
class Play:
    actions: list[int]
    wins: int = 0
    trials: int = 0

    @property
    def score(self) -> float:
        """Its success rate, shrunk so that a few lucky trials do not make it the best."""
        return (self.wins + 1) / (self.trials + 4)

    @property
    def hope(self) -> float:
        """An optimistic estimate: the mean of its rate's posterior, plus one standard deviation."""
        mean = (self.wins + 1) / (self.trials + 2)
        return mean + math.sqrt(mean * (1 - mean) / (self.trials + 3))


class PlaySearch:
    """Chooses the actions of `n_envs` environments, and learns from each episode whether it was a success.

    :param prior: a weight for each action, by which plays are drawn. The heaviest action counts as waiting: it stands
        in for an action that is masked at its turn.
    """

    def __init__(self, prior: Sequence[float], n_envs: int, seed: int | None) -> None:
        self.prior, self.wait = np.array(prior, float), int(np.argmax(prior))
        self.rng = np.random.default_rng(seed)
        self.plays: list[Play] = []  # those that succeeded at their first trial
        self.families: dict[tuple[int, ...], list[int]] = {}  # indices of `plays`
        self.progress = 0.0  # from 0 to 1. From 1 on, only the best play is played.
        self.has_long_episodes = False
        # For each environment: its play's index, or -1 for a new play; the actions planned; those taken; trials left.
        self.tried, self.planned = [-1] * n_envs, [list[int]() for _ in range(n_envs)]
        self.taken, self.trials_left = [list[int]() for _ in range(n_envs)], [0] * n_envs

    @property
    def best(self) -> Play | None:
        return max(self.plays, key=lambda play: play.score, default=None)

    def act(self, legal: np.ndarray | None) -> np.ndarray:
        """`legal` is bool (n_envs, n_actions). Where a play has run out, it goes on at random."""
        for env, (planned, taken) in enumerate(zip(self.planned, self.taken)):
            weights = self.prior if legal is None else self.prior * legal[env]
            action = planned[len(taken)] if len(taken) < len(planned) else self._draw(weights)
            taken.append(action if weights[action] else int(weights.argmax()))
            self.has_long_episodes |= len(taken) > MAX_EPISODE_STEPS
        return np.array([taken[-1] for taken in self.taken])

    def end_episode(self, env: int, is_success: bool) -> None:
        index, taken = self.tried[env], self.taken[env]
        self.taken[env] = []
        if index < 0 and is_success:
            index, self.trials_left[env] = len(self.plays), MAX_TRIALS
            self._add(Play(taken))
        if index >= 0:
            play = self.plays[index]
            play.wins, play.trials = play.wins + is_success, play.trials + 1
            self.trials_left[env] -= 1
            leader = self.plays[self._leader(self.families[self._family(play)])]
            if self.trials_left[env] > 0 and play.hope > max(leader.score, 0.5) and self.progress < 1:
                self.tried[env], self.planned[env] = index, play.actions
                return
        self.tried[env], self.planned[env] = self._next_play()
        self.trials_left[env] = 0

    def _next_play(self) -> tuple[int, list[int]]:
        chance, everyone = self.rng.random(), range(len(self.plays))
        if not self.plays or self.progress < VARY_FROM or (self.progress < COMPARE_FROM and chance < NEW_SHARE):
            return -1, []
        if self.progress >= 1:
            index = self._leader(everyone)
        elif self.progress >= COMPARE_FROM:  # Thompson sampling, with the prior of `Play.score`
            wins, trials = np.array([(play.wins, play.trials) for play in self.plays]).T
            index = int(self.rng.beta(wins + 1, trials - wins + 3).argmax())
        else:
            leaders = sorted(map(self._leader, self.families.values()), key=lambda each: -self.plays[each].score)
            breadth = np.interp(self.progress, (VARY_FROM, COMPARE_FROM), (FIRST_BREADTH, LAST_BREADTH))
            index = leaders[int(self.rng.exponential(breadth)) % len(leaders)]
            if chance > NEW_SHARE + RETRY_SHARE:
                return -1, self._varied(self.plays[index].actions)
        return index, self.plays[index].actions

    def _varied(self, actions: list[int]) -> list[int]:
        """A copy with one or more changes: an action replaced, put in or left out, or a new ending."""
        actions = list(actions)
        for _ in range(self.rng.geometric(0.6)):
            at, change = int(self.rng.integers(max(len(actions), 1))), self.rng.integers(5)
            other = self._draw(self.prior * (np.arange(len(self.prior)) != self.wait))
            replacements = [[other], [self._draw(self.prior)], [self.wait, *actions[at : at + 1]], [], []]
            actions[at : None if change == 4 else at + 1] = replacements[change]
        return actions

    def _draw(self, weights: np.ndarray) -> int:
        totals = weights.cumsum()
        return int(totals.searchsorted(self.rng.random() * totals[-1], side="right"))

    def _leader(self, indices: Sequence[int]) -> int:
        return max(indices, key=lambda index: self.plays[index].score)

    def _family(self, play: Play) -> tuple[int, ...]:
        return tuple(action for action in play.actions if action != self.wait)[:FAMILY_ACTIONS]

    def _add(self, play: Play) -> None:
        self.families.setdefault(self._family(play), []).append(len(self.plays))
        self.plays.append(play)

    def state_dict(self) -> dict[str, Any]:
        envs = [[tried, list(planned), list(taken), left] for tried, planned, taken, left in self._by_env()]
        plays = [list(astuple(play)) for play in self.plays]
        return {"plays": plays, "envs": envs, "rng": self.rng.bit_generator.state, "is_long": self.has_long_episodes}

    def _by_env(self) -> Any:
        return zip(self.tried, self.planned, self.taken, self.trials_left)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.plays, self.families = [], {}
        for actions, wins, trials in state["plays"]:
            self._add(Play(list(actions), wins, trials))
        for env, (tried, planned, taken, left) in enumerate(state["envs"][: len(self.tried)]):
            self.tried[env], self.planned[env], self.taken[env] = tried, list(planned), list(taken)
            self.trials_left[env] = left
        self.rng.bit_generator.state, self.has_long_episodes = state["rng"], state["is_long"]
