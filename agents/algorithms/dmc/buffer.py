"""Steps that wait for their episode's end, and are then learned from once."""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces

Steps = dict[str, Any]  # "observations", by part, and "actions", "envs", "signs" and "returns": a row for each step


def sums_to_the_end(rewards: np.ndarray, dones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (steps, envs): the rewards from each step on in its episode, and whether that episode ends in time."""
    sums, has_ended = rewards.copy(), dones.copy()
    for step in reversed(range(len(rewards) - 1)):
        sums[step] += sums[step + 1] * ~dones[step]
        has_ended[step] |= has_ended[step + 1]
    return sums, has_ended


def select(steps: Any, rows: np.ndarray) -> Any:
    return {key: select(part, rows) for key, part in steps.items()} if isinstance(steps, dict) else steps[rows]


def _joined(batches: list[Any]) -> Any:
    if isinstance(batches[0], dict):
        return {key: _joined([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)


class EpisodeBuffer:
    """In the place of SB3's rollout buffer. After a rollout, `finished` has the steps whose returns are now known.

    A forced action is not kept, since nothing ever asks for its value.

    :param left_out: the parts of the observation that learning does not need.
    :param side_key: see `DMC`.
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        *,
        left_out: tuple[str, ...] = (),
        side_key: str | None = None,
        **_: Any,
    ) -> None:
        self.left_out, self.side_key = left_out, side_key
        self.waiting: Steps | None = None
        self.reset()

    def reset(self) -> None:
        self.finished: Steps = {}
        self._steps: list[Steps] = []
        self._rewards: list[np.ndarray] = []  # of side 0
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
        kept = {key: part for key, part in observations.items() if key not in self.left_out}
        step = select({"observations": kept, "actions": actions.ravel(), "signs": signs}, envs)
        self._steps.append(step | {"envs": envs})
        self._rewards.append(rewards * signs)
        self._starts.append(episode_starts)

    def compute_returns_and_advantage(self, last_values: th.Tensor, dones: np.ndarray) -> None:
        sums, has_ended = sums_to_the_end(np.stack(self._rewards), np.stack([*self._starts[1:], dones]))
        batches, times = [], []
        if self.waiting is not None:  # an episode that was abandoned, as by a reset, has no return
            old = select(self.waiting, ~self._starts[0][self.waiting["envs"]])
            batches, times = [old], [np.zeros(len(old["envs"]), int)]
        for time, step in enumerate(self._steps):
            batches.append(step | {"returns": np.zeros(len(step["envs"]), np.float32)})
            times.append(np.full(len(step["envs"]), time))
        steps = _joined(batches)
        places = np.concatenate(times), steps["envs"]
        steps["returns"] += steps["signs"] * sums[places]
        self.finished, self.waiting = select(steps, has_ended[places]), select(steps, ~has_ended[places])
