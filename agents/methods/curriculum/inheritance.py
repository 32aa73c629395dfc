"""What a stage takes over from the one before: networks, and the replay buffer with or without its rewards."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch as th
from stable_baselines3 import HerReplayBuffer

from ...common import internals, ranks


def reinitialise_networks(model: Any) -> None:
    """Reset the policy's weights and optimiser states in place, since the model and its optimisers refer to them.

    The modules that a policy lists in `trained_separately` keep both.
    """
    policy, separate = model.policy, getattr(model.policy, "trained_separately", ())
    fresh = type(policy)(**internals.constructor_parameters(policy) | model.policy_kwargs).state_dict()
    kept = {name: values for name, values in policy.state_dict().items() if name.partition(".")[0] in separate}
    policy.load_state_dict(fresh | kept)
    ranks.broadcast_state(policy)
    kept_ids = {id(values) for name, values in policy.named_parameters() if name in kept}
    for part in internals.saved_modules(model).values():
        if isinstance(part, th.optim.Optimizer):
            for values in [values for values in part.state if id(values) not in kept_ids]:
                del part.state[values]


def empty_buffer(buffer: Any) -> None:
    buffer.reset()
    if isinstance(buffer, HerReplayBuffer):
        internals.forget_her_episodes(buffer)


class RewardInputs:
    """The `info["reward_inputs"]` of each step in a replay buffer, in the same rows."""

    def __init__(self, buffer: Any) -> None:
        self.buffer, self.values = buffer, np.zeros((buffer.buffer_size, buffer.n_envs, 0))
        self._new_rows: list[int] = []

    def add(self, infos: list[dict[str, Any]]) -> None:
        """Record the inputs of the step that the buffer is about to store."""
        for env, info in enumerate(infos):
            inputs = info.get("reward_inputs")  # absent if a worker died during the step, which then has no reward
            if inputs is not None and not self.values.size:
                self.values = np.zeros((*self.values.shape[:2], len(inputs)))
            self.values[self.buffer.pos, env] = 0 if inputs is None else inputs
        self._new_rows.append(self.buffer.pos)

    def take_new_rows(self) -> np.ndarray:
        rows, self._new_rows = self._new_rows, []
        return np.array(rows, int)

    def reassess(self, rewards_of: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> None:
        if len(rows) and self.values.size:
            inputs = self.values[rows]
            self.buffer.rewards[rows] = np.reshape(rewards_of(inputs.reshape(-1, inputs.shape[2])), inputs.shape[:2])

    def state_dict(self) -> dict[str, Any]:
        return {"values": self.values[: self.buffer.size()].copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.values = np.zeros((*self.values.shape[:2], state["values"].shape[2]))
        self.values[: len(state["values"])] = state["values"]
