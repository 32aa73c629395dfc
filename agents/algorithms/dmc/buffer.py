"""A buffer that holds each step until its episode ends and its return is known."""

from typing import Any

import numpy as np
import torch as th

Steps = dict[str, Any]  # "observations", by part, and "actions", "envs", "signs" and "returns": a row for each step


def rewards_to_go(rewards: np.ndarray, dones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (steps, envs): the sum of each episode's remaining rewards, and whether it ends within these steps."""
    sums, has_ended = rewards.copy(), dones.copy()
    for step in reversed(range(len(rewards) - 1)):
        sums[step] += sums[step + 1] * ~dones[step]
        has_ended[step] |= has_ended[step + 1]
    return sums, has_ended


def select(steps: Any, rows: np.ndarray) -> Any:
    return {key: select(part, rows) for key, part in steps.items()} if isinstance(steps, dict) else steps[rows]


def _concatenate(batches: list[Any]) -> Any:
    if isinstance(batches[0], dict):
        return {key: _concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)


class EpisodeBuffer:
    """Replaces SB3's rollout buffer. After a rollout, `finished` has the steps whose returns are now known.

    A step with only one legal action is dropped, because its Q-value is never needed.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.dropped_keys: tuple[str, ...] = ()  # observation keys that learning does not need
        self.side_key: str | None = None  # see `DMC`
        self.waiting: Steps | None = None
        self.reset()

    def reset(self) -> None:
        self.finished: Steps = {}
        self._steps: list[Steps] = []
        self._rewards: list[np.ndarray] = []  # from side 0's point of view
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
        sides = np.zeros(len(rewards)) if self.side_key is None else observations[self.side_key].ravel()
        signs, envs = (1 - 2 * sides).astype(np.float32), np.flatnonzero(log_probs.cpu().numpy())
        kept = {key: part for key, part in observations.items() if key not in self.dropped_keys}
        step = select({"observations": kept, "actions": actions.ravel(), "signs": signs}, envs)
        self._steps.append(step | {"envs": envs})
        self._rewards.append(rewards * signs)
        self._starts.append(episode_starts)

    def compute_returns_and_advantage(self, last_values: th.Tensor, dones: np.ndarray) -> None:
        sums, has_ended = rewards_to_go(np.stack(self._rewards), np.stack([*self._starts[1:], dones]))
        batches, times = [], []
        if self.waiting is not None:  # an episode that a reset cut short has no return, so its steps are dropped
            old = select(self.waiting, ~self._starts[0][self.waiting["envs"]])
            batches, times = [old], [np.zeros(len(old["envs"]), int)]
        for time, step in enumerate(self._steps):
            batches.append(step | {"returns": np.zeros(len(step["envs"]), np.float32)})
            times.append(np.full(len(step["envs"]), time))
        steps = _concatenate(batches)
        places = np.concatenate(times), steps["envs"]
        steps["returns"] += steps["signs"] * sums[places]
        self.finished, self.waiting = select(steps, has_ended[places]), select(steps, ~has_ended[places])
