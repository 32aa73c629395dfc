"""The callback that makes a model play against snapshots of itself."""

from collections import deque
from typing import Any, get_args

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from ...common.spaces import as_parts, from_parts
from .frozen import FrozenPolicy
from .pool import SCORE_SMOOTHING, Sampling, Snapshot, Tallies, add_tallies, index_to_evict, opponent_probabilities
from .ratings import INITIAL_RATING, rating_gain

RATES = ("wins", "draws", "losses")  # indexed by 1 - outcome
WINDOW = 100  # the number of recent matches over which the rates are logged


class League(BaseCallback):
    """A callback for self-play against past snapshots, for a model in a `SeatedVecEnv` or a `TurnsVecEnv`.

    Opponents sample their actions, and each match has its own LSTM state. The first snapshot's Elo rating is fixed at
    1000, which anchors the others.

    :param snapshot_every: steps between snapshots. The first is taken before any learning.
    :param size: the most snapshots that are kept, besides any that still have a match to finish.
    :param sampling: how opponents are sampled: "recent" favours new snapshots, and "win_rate" those that win.
    :param at_once: about how many snapshots play at a time. Each predicts for its matches in one batch.
    :param elo_k: the K-factor: the most points that one match moves a rating.
    """

    def __init__(
        self,
        model: Any,
        snapshot_every: int = 50_000,
        size: int = 32,
        sampling: Sampling = "recent",
        at_once: int = 4,
        elo_k: float = 16.0,
    ) -> None:
        super().__init__()
        if not hasattr(model.env.unwrapped, "opponent"):
            raise ValueError("A League needs a game for two. Wrap it in SeatedVecEnv before you make the model.")
        if sampling not in get_args(Sampling) or size < 2 or min(snapshot_every, at_once) < 1:
            raise ValueError(
                "A League's sampling is recent or win_rate, its size at least 2, and its other counts at least 1."
            )
        self.model, self.snapshot_every, self.size, self.sampling = model, snapshot_every, size, sampling
        self.matches_per_sample, self.elo_k = max(model.n_envs // at_once, 1), elo_k
        self.pool: list[Snapshot] = []
        self.rating = INITIAL_RATING
        self.tallies: Tallies = {}  # the learner's results since the newest snapshot
        self.outcomes: deque[int] = deque(maxlen=WINDOW)
        self._opponents = np.full(model.n_envs, -1)  # the step of each environment's snapshot
        self._previous = self._opponents.copy()  # each environment's opponent in its previous match
        self._upcoming: list[int] = []  # the opponents of the next matches
        self._memory: list[np.ndarray] = []  # the opponents' LSTM states: each (layers, n_envs, hidden)
        self._rng = np.random.default_rng(model.seed)
        model.env.unwrapped.opponent = self._act

    def _on_rollout_start(self) -> None:
        step = self.model.num_timesteps
        if not self.pool or step // self.snapshot_every > self.pool[-1].step // self.snapshot_every:
            self.pool.append(Snapshot(step, FrozenPolicy(self.model), self.rating, self.tallies))
            self.tallies = {}
        self._evict()

    def _evict(self) -> None:
        playing = {*self._opponents.tolist(), *self._upcoming}
        while len(self.pool) > self.size:
            if (index := index_to_evict([snapshot.step for snapshot in self.pool], self.size, playing)) is None:
                return
            evicted = self.pool.pop(index)
            add_tallies(self.pool[index].tallies, evicted.tallies)
            for tallies in (self.tallies, *(snapshot.tallies for snapshot in self.pool)):
                tallies.pop(evicted.step, None)

    def _act(self, observations: Any, are_new: np.ndarray, is_moving: np.ndarray | bool = True) -> np.ndarray:
        if not self.pool:  # a game in turns may need a move before the first rollout
            self._on_rollout_start()
        for env in np.flatnonzero(are_new | (is_moving & (self._opponents < 0))):
            if not self._upcoming:
                sampled = self.pool[
                    self._rng.choice(len(self.pool), p=opponent_probabilities(self.pool, self.sampling))
                ]
                self._upcoming = [sampled.step] * self.matches_per_sample
            self._previous[env], self._opponents[env] = self._opponents[env], self._upcoming.pop()
        game: Any = self.model.env.unwrapped  # type: ignore[union-attr]
        space, masks = game.action_space, game.opponent_masks() if self.pool[0].player.takes_masks else None
        actions = np.zeros((len(are_new), *space.shape), space.dtype)
        for step in np.unique(self._opponents[is_moving]).tolist():
            envs = np.flatnonzero(is_moving & (self._opponents == step))
            seen = from_parts({key: part[envs] for key, part in as_parts(observations).items()})
            before = tuple(part.take(envs, axis=1) for part in self._memory) or None
            legal = None if masks is None else masks[envs]
            actions[envs], after = self._snapshot(step).player.predict(seen, before, are_new[envs], legal)
            if after is not None and not self._memory:
                self._memory = [np.zeros((len(part), len(are_new), part.shape[2]), part.dtype) for part in after]
            for kept, part in zip(self._memory, after or ()):
                kept[:, envs] = part
        return actions

    def _snapshot(self, step: int) -> Snapshot:
        return next(snapshot for snapshot in self.pool if snapshot.step == step)

    def _on_step(self) -> bool:
        for env in np.flatnonzero(self.locals["dones"]):
            info = self.locals["infos"][env]
            step = (self._previous if info.get("next_has_begun") else self._opponents)[env]
            if info.get("outcome") is not None and step >= 0:
                self._record_match(self._snapshot(step), info["outcome"])
        return True

    def _record_match(self, opponent: Snapshot, outcome: int) -> None:
        score = (outcome + 1) / 2
        gain = rating_gain(self.rating, opponent.rating, score, self.elo_k)
        self.rating += gain
        if opponent is not self.pool[0]:
            opponent.rating -= gain
        opponent.learner_score += SCORE_SMOOTHING * (score - opponent.learner_score)
        self.tallies.setdefault(opponent.step, [0, 0, 0])[1 - outcome] += 1
        self.outcomes.append(outcome)

    def _on_rollout_end(self) -> None:
        self.logger.record("league/elo", self.rating)
        self.logger.record("league/snapshots", len(self.pool))
        for index, name in enumerate(RATES if self.outcomes else ()):
            self.logger.record(f"league/{name}", self.outcomes.count(1 - index) / len(self.outcomes))

    def table(self) -> dict[str, Any]:
        """Ratings and results as plain data: each snapshot, and then the learner, with its matches since the last."""
        rows = [(snapshot.step, snapshot.rating, snapshot.tallies) for snapshot in self.pool]
        if self.tallies:
            rows.append((self.model.num_timesteps, self.rating, self.tallies))
        players = []
        for step, rating, tallies in rows:
            matches = [{"against": other} | dict(zip(RATES, tallies[other])) for other in sorted(tallies)]
            players.append({"step": step, "elo": rating, "matches": matches})
        return {"players": players}

    def state_dict(self) -> dict[str, Any]:
        return {
            "pool": [vars(snapshot) | {"player": snapshot.player.state_dict()} for snapshot in self.pool],
            "rating": self.rating,
            "tallies": self.tallies,
            "outcomes": list(self.outcomes),
            "opponents": self._opponents,
            "drawn": self._upcoming,
            "memory": self._memory,
            "generator": self._rng.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pool = [Snapshot(**saved | {"player": FrozenPolicy(self.model)}) for saved in state["pool"]]
        for snapshot, saved in zip(self.pool, state["pool"]):
            snapshot.player.load_state_dict(saved["player"])
        self.rating, self.tallies = state["rating"], state["tallies"]
        self.outcomes = deque(state["outcomes"], maxlen=WINDOW)
        self._opponents, self._upcoming, self._memory = state["opponents"], state["drawn"], state["memory"]
        self._rng.bit_generator.state = state["generator"]
