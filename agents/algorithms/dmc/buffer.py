"""A buffer that holds each step until its episode ends and its return is known."""

from typing import Any

import numpy as np
import torch as th

Steps = dict[str, Any]  # "observations", by part, and "actions", "envs" and "returns": a row for each step
SEAT_REWARDS = "seat_rewards"  # in the info of a game in turns: the step's reward for each side


def rewards_to_go(rewards: np.ndarray, dones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sum of each episode's remaining rewards, (steps, envs, sides), and whether it ends in them, (steps, envs)."""
    sums, has_ended = rewards.copy(), dones.copy()
    for step in reversed(range(len(rewards) - 1)):
        sums[step] += sums[step + 1] * ~dones[step, :, None]
        has_ended[step] |= has_ended[step + 1]
    return sums, has_ended


def select(steps: Any, rows: np.ndarray | slice) -> Any:
    return {key: select(part, rows) for key, part in steps.items()} if isinstance(steps, dict) else steps[rows]


def concatenate(batches: list[Any]) -> Any:
    """Join batches of steps, with the keys of the last."""
    if isinstance(batches[0], dict):
        return {key: concatenate([batch[key] for batch in batches]) for key in batches[-1]}
    return np.concatenate(batches)


class EpisodeBuffer:
    """Replaces SB3's rollout buffer. After a rollout, `finished` has the steps whose returns are now known.

    Those are in the order of time, and their "episodes" tell apart the episodes of one environment.
    A step with only one legal action is dropped, because its Q-value is never needed.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.dropped_keys: tuple[str, ...] = ()  # observation keys that learning does not need
        self.side_key: str | None = None  # see `DMC`
        self.n_sides = 2
        self.infos: list[dict[str, Any]] = []  # of the step that is about to be added
        self.waiting: Steps | None = None
        self.reset()

    def reset(self) -> None:
        self.finished: Steps = {}
        self._steps: list[Steps] = []
        self._rewards: list[np.ndarray] = []  # each (envs, sides)
        self._starts: list[np.ndarray] = []

    def add(
        self,
        observations: dict[str, np.ndarray],
        actions: np.ndarray,
        rewards: np.ndarray,
        episode_starts: np.ndarray,
        values: th.Tensor,
        log_probs: th.Tensor,
    ) -> None:
        envs, movers = np.flatnonzero(log_probs.cpu().numpy()), self.sides(observations)[:, None]
        by_side = np.where(movers == np.arange(self.n_sides), rewards[:, None], -rewards[:, None])
        for env, info in enumerate(self.infos if self.n_sides > 2 else ()):
            if SEAT_REWARDS in info:
                by_side[env] = info[SEAT_REWARDS]
        kept = {key: part for key, part in observations.items() if key not in self.dropped_keys}
        self._steps.append(select({"observations": kept, "actions": actions.ravel()}, envs) | {"envs": envs})
        self._rewards.append(by_side)
        self._starts.append(episode_starts)

    def sides(self, observations: dict[str, np.ndarray]) -> np.ndarray:
        """The side to move in each of a batch of observations."""
        if self.side_key is None:
            return np.zeros(len(next(iter(observations.values()))), np.int64)
        return observations[self.side_key].ravel().astype(np.int64)

    def compute_returns_and_advantage(self, last_values: th.Tensor, dones: np.ndarray) -> None:
        ends = np.stack([*self._starts[1:], dones])
        sums, has_ended = rewards_to_go(np.stack(self._rewards), ends)
        batches, times = [], []
        if self.waiting is not None:  # an episode that a reset cut short has no return, so its steps are dropped
            old = select(self.waiting, ~self._starts[0][self.waiting["envs"]])
            batches, times = [old], [np.zeros(len(old["envs"]), int)]
        for time, step in enumerate(self._steps):
            batches.append(step | {"returns": np.zeros(len(step["envs"]), np.float32)})
            times.append(np.full(len(step["envs"]), time))
        steps = concatenate(batches)
        places = np.concatenate(times), steps["envs"]
        steps["returns"] += sums[(*places, self.sides(steps["observations"]))]
        self.waiting = select(steps, ~has_ended[places])
        self.finished = select(steps | {"episodes": (ends.cumsum(axis=0) - ends)[places]}, has_ended[places])
