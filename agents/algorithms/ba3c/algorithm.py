"""SB3's A2C with BA3C's minibatches, importance weight, schedules and optimiser."""

from collections.abc import Sequence
from typing import Any

import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import update_learning_rate

from ...common import internals
from ...common.batches import flat, policy_actions, rollout_pairs, shuffled_rows
from ...common.beta import LoadsSavedPolicy, choose_distribution
from ...common.rollouts import EndedEpisodesOnly
from ...common.updates import LossMeter
from .heads import Choice, MultiHeadPolicy, with_heads
from .losses import cap_gradients, importance_weight, policy_loss, value_at


class BA3C(LoadsSavedPolicy, EndedEpisodesOnly, sb3.A2C):
    """BA3C, the batched advantage actor-critic, built on SB3's A2C.

    loss = -w (R - V) log pi + vf_coef (R - V)^2 - ent_coef H, with w = min(pi / the acting pi, max_weight)

    All environments share one batched prediction, and each step is used in one gradient step. So the acting policy lags
    by at most one rollout's minibatches. The other keywords are those of SB3's A2C.

    :param learning_rate_from: (step, value) pairs: the learning rate from each step on.
    :param ent_coef_from: (step, value) pairs: `ent_coef` from each step on.
    :param grad_cap: each tensor's gradient norm is capped at this times its number of elements.
    :param distribution: the distribution of continuous actions, as in `manege.PPO`.
    :param heads: the number of policies and values on one trunk. A fair draw picks the head that acts in each step,
        and that head alone learns from the step.
    """

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        learning_rate: float | Schedule = 1e-3,
        learning_rate_from: Sequence[Sequence[float]] = (),
        adam_eps: float = 1e-3,
        batch_size: int = 128,
        ent_coef: float = 0.01,
        ent_coef_from: Sequence[Sequence[float]] = (),
        max_weight: float = 10.0,
        grad_cap: float = 0.1,
        distribution: str = "auto",
        heads: int = 1,
        policy_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.learning_rate_from, self.ent_coef_from = learning_rate_from, ent_coef_from
        self.batch_size, self.max_weight, self.grad_cap = batch_size, max_weight, grad_cap
        self.distribution, self.heads = distribution, heads
        if unused := kwargs.keys() & {"normalize_advantage", "max_grad_norm"}:
            raise TypeError(f"BA3C has no {unused.pop()}: advantages stay as they are, and grad_cap limits gradients.")
        policy_kwargs = dict(policy_kwargs or {})
        if "optimizer_class" not in policy_kwargs:
            policy_kwargs["optimizer_kwargs"] = {"eps": adam_eps} | (policy_kwargs.get("optimizer_kwargs") or {})
        super().__init__(
            policy, env, learning_rate, ent_coef=ent_coef, use_rms_prop=False, policy_kwargs=policy_kwargs, **kwargs
        )

    def _setup_model(self) -> None:
        choose_distribution(self, self.distribution)
        if self.heads > 1:
            if self.use_sde:
                raise ValueError("Several heads cannot share the noise of use_sde. Set algo.heads=1, or drop use_sde.")
            self.policy_class = with_heads(self.policy_class)
            self.policy_kwargs = self.policy_kwargs | {"n_heads": self.heads}
        super()._setup_model()

    def collect_rollouts(self, *args: Any, **kwargs: Any) -> bool:
        if not isinstance(self.policy, MultiHeadPolicy):
            return super().collect_rollouts(*args, **kwargs)
        choices: list[Choice] = []
        self.policy.choices = choices
        try:
            is_complete = super().collect_rollouts(*args, **kwargs)
        finally:
            self.policy.choices = None
        # Their rows are those of the flattened rollout.
        self.acting_heads, self.head_log_probs = (th.cat(parts).cpu() for parts in zip(*choices))
        return is_complete

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "acting_heads", "head_log_probs"]

    def train(self) -> None:
        self.policy.set_training_mode(True)
        scheduled_rate = self.lr_schedule(max(internals.progress_remaining(self), 0.0))
        learning_rate = value_at(self.num_timesteps, scheduled_rate, self.learning_rate_from)
        update_learning_rate(self.policy.optimizer, learning_rate)
        ent_coef, meter = value_at(self.num_timesteps, self.ent_coef, self.ent_coef_from), LossMeter()
        for rows in shuffled_rows(self.n_steps * self.n_envs, self.batch_size):
            terms = self._loss_terms(rows)
            meter.add(terms)
            self.policy.optimizer.zero_grad()
            (terms["policy_loss"] + self.vf_coef * terms["value_loss"] - ent_coef * terms["entropy"]).backward()
            cap_gradients(self.policy.parameters(), cap=self.grad_cap)
            self.policy.optimizer.step()
            internals.count_updates(self)
        self.logger.record("train/learning_rate", learning_rate)
        self.logger.record("train/ent_coef", ent_coef)
        meter.record(self.logger, "train")

    def _loss_terms(self, rows: th.Tensor) -> dict[str, th.Tensor]:
        buffer = self.rollout_buffer
        observations, actions = rollout_pairs(buffer, rows, self.device)
        actions = policy_actions(actions, self.action_space)
        returns, acting_log_prob = (flat(array)[rows].to(self.device) for array in (buffer.returns, buffer.log_probs))
        terms = {}
        if isinstance(self.policy, MultiHeadPolicy):
            heads, stored = self.acting_heads[rows, None].to(self.device), self.head_log_probs[rows].to(self.device)
            of_all = *self.policy.evaluate_heads(observations, actions), stored
            values, log_prob, entropy, acting_log_prob = (each.gather(1, heads)[:, 0] for each in of_all)
            # The actions are samples of the acting head, so this estimates its KL divergence from the others.
            terms["head_divergence"] = (acting_log_prob[:, None] - stored).sum(dim=1).mean() / (self.heads - 1)
        else:
            values, log_prob, entropy = self.policy.evaluate_actions(observations, actions)  # type: ignore[assignment]
        weights = importance_weight(log_prob, acting_log_prob, cap=self.max_weight)
        return terms | {
            "policy_loss": policy_loss(log_prob, weights, values.flatten(), returns),
            "value_loss": (values.flatten() - returns).square().mean(),
            "entropy": -log_prob.mean() if entropy is None else entropy.mean(),
            "weight_deviation": (weights - 1).abs().mean(),
        }
