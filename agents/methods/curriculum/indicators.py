"""Koryakovskiy's three indicators of an off-policy actor-critic's progress: duration, TD error and complexity."""

from typing import Any

import numpy as np
import torch as th

from ...common import internals
from .stages import Measures

NAMES = ("duration", "td_error", "complexity")
TD_SAMPLES = 1024
TD_SCALE = 64 / 600  # published as the sum over a batch of 64, divided by 600
PENALTY_WEIGHT = 1e-3


def has_indicators(model: Any) -> bool:
    has_parts = all(hasattr(model, name) for name in ("actor", "critic", "critic_target", "replay_buffer"))
    return has_parts and not hasattr(model.critic, "n_quantiles")


@th.no_grad()
def td_error(model: Any) -> float:
    """The mean of |the target critic's Q - the TD target|, over a sample of the buffer."""
    if not model.replay_buffer.size():
        return 0.0
    steps = model.replay_buffer.sample(TD_SAMPLES, env=model.get_vec_normalize_env())
    next_actions = internals.deterministic_actions(getattr(model, "actor_target", model.actor), steps.next_observations)
    next_q = th.cat(model.critic_target(steps.next_observations, next_actions), dim=1).amin(dim=1, keepdim=True)
    discounts = model.gamma if steps.discounts is None else steps.discounts
    targets = steps.rewards + (1 - steps.dones) * discounts * next_q
    return float((model.critic_target(steps.observations, steps.actions)[0] - targets).abs().mean())


@th.no_grad()
def weight_penalty(model: Any) -> float:
    return PENALTY_WEIGHT * sum(float(values.square().sum()) for values in model.critic.parameters()) / 2


class Indicators:
    """Computes the indicators after each test. They are not reset between stages.

    :param measure: the name of the test's duration, which is divided by `limit`.
    """

    def __init__(self, model: Any, measure: str, limit: float) -> None:
        self.model, self.measure, self.limit, self.complexity = model, measure, limit, 0.0
        self.rebase()

    def rebase(self) -> None:
        """Measure the growth of the critic's weights from their current values."""
        self._penalty, self._updates = weight_penalty(self.model), internals.n_updates(self.model)

    def after(self, test: Measures) -> np.ndarray:
        penalty, n_updates = self._penalty, self._updates
        self.rebase()
        self.complexity += (self._penalty - penalty) / max(self._updates - n_updates, 1)
        return np.array([test.get(self.measure, 0.0) / self.limit, TD_SCALE * td_error(self.model), self.complexity])

    def state_dict(self) -> dict[str, Any]:
        return {"complexity": self.complexity, "_penalty": self._penalty, "_n_updates": self._updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.complexity, self._penalty, self._updates = state["complexity"], state["_penalty"], state["_n_updates"]
