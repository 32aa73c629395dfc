"""A faster equivalent of SB3's categorical distribution, for small action spaces."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch as th
from stable_baselines3.common import distributions
from stable_baselines3.common.policies import ActorCriticPolicy
from torch.distributions import Categorical

MAX_ACTIONS = 32


class FastCategorical(distributions.CategoricalDistribution):
    """Puts the batch axis last, because torch is slow along a short last axis. A seed gives the same samples as SB3."""

    def proba_distribution(self, action_logits: th.Tensor) -> "FastCategorical":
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
        """The argmax of p / Exp(1), which is how `torch.multinomial` samples."""
        waits = self._log_probs.new_empty(self._log_probs.shape[::-1]).exponential_()
        return (self._log_probs.exp() / waits.T).max(dim=0).indices


@contextmanager
def fast_categorical(policy: ActorCriticPolicy) -> Iterator[None]:
    """Use `FastCategorical` within the block. It covers only acting and PPO's loss, so custom policies keep SB3's."""
    original, is_stock = policy.action_dist, type(policy).__module__ == ActorCriticPolicy.__module__
    if is_stock and type(original) is distributions.CategoricalDistribution and original.action_dim <= MAX_ACTIONS:
        policy.action_dist = FastCategorical(original.action_dim)
    try:
        yield
    finally:
        policy.action_dist = original
