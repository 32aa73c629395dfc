"""SB3's distribution over a few actions, in a fraction of its time."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch as th
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.distributions import Categorical

FEW_ACTIONS = 32


class FewActions(distributions.CategoricalDistribution):
    """torch's kernels crawl along a short last axis, so the batch goes last here. A seed gives SB3's samples."""

    def proba_distribution(self, action_logits: th.Tensor) -> "FewActions":
        self._log_probs = action_logits.T.log_softmax(dim=0)  # (n_actions, batch)
        return self

    @property
    def distribution(self) -> Categorical:  # type: ignore[override]
        return Categorical(logits=self._log_probs.T)

    def log_prob(self, actions: th.Tensor) -> th.Tensor:
        if actions.shape != self._log_probs.shape[1:]:
            return super().log_prob(actions)  # which broadcasts
        return self._log_probs.gather(0, actions.long()[None])[0]

    def entropy(self) -> th.Tensor:
        finite = self._log_probs.clamp(min=th.finfo(self._log_probs.dtype).min)  # a masked action adds 0, not NaN
        return -(self._log_probs.exp() * finite).sum(dim=0)

    def sample(self) -> th.Tensor:
        """The first to arrive, of waits that are exponential at each action's rate."""
        waits = self._log_probs.new_empty(self._log_probs.shape[::-1]).exponential_()
        return (self._log_probs.exp() / waits.T).max(dim=0).indices


@contextmanager
def quick_choices(policy: ActorCriticPolicy) -> Iterator[None]:
    """`FewActions` serves acting and PPO's loss, and no more. So a user's policy, or a later use, gets SB3's class."""
    usual, is_stock = policy.action_dist, type(policy).__module__ == ActorCriticPolicy.__module__
    if is_stock and type(usual) is distributions.CategoricalDistribution and usual.action_dim <= FEW_ACTIONS:
        policy.action_dist = FewActions(usual.action_dim)
    try:
        yield
    finally:
        policy.action_dist = usual
