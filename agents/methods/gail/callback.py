"""GAIL: after each rollout, train the discriminator and let it reward that rollout."""

import math
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from ...common import ranks
from ...common.batches import RolloutReader, random_batches
from ...common.updates import LossMeter, optimizer_step
from ...demos.cloning import expert_pairs
from ...demos.store import Demonstrations
from ..learned_reward.relabelling import LearnedReward
from .discriminator import Discriminator
from .losses import gradient_penalty, imitation_reward, logistic_loss, wasserstein_loss

LOSSES = {"wasserstein": wasserstein_loss, "logistic": logistic_loss}
MAX_GRAD_NORM = 0.5
SCORING_BATCH = 256


class GAIL(LearnedReward):
    """Makes any on-policy SB3 algorithm imitate: `model.learn(steps, callback=GAIL(model, demonstrations))`.

    The reward pays neither for staying alive nor for dying: the state after an episode's end is rewarded too.

    :param loss: "wasserstein" or "logistic".
    :param penalty: the weight of the gradient penalty.
    :param epochs: passes for each rollout, over the shorter of it and the demonstrations; may be a fraction.
    :param task_reward_weight: the share of the environment's own reward. Each is normalised before they are mixed.
    :param constant_reward: pay 1 for every step in place of the discriminator's reward. This is the control
        that shows how much a task's success owes to mere survival.
    :param network: keywords of `Discriminator`.
    """

    def __init__(
        self,
        model: OnPolicyAlgorithm,
        demonstrations: Demonstrations,
        *,
        loss: str = "wasserstein",
        penalty: float = 10.0,
        learning_rate: float = 2.5e-4,
        batch_size: int = 256,
        epochs: float = 2.0,
        task_reward_weight: float = 0.0,
        constant_reward: bool = False,
        network: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(model, demonstrations, task_reward_weight)
        if loss not in LOSSES:
            raise ValueError(f"There is no GAIL loss {loss!r}. Choose {' or '.join(LOSSES)}.")
        self.loss, self.penalty = LOSSES[loss], penalty
        self.batch_size, self.epochs = batch_size, epochs
        self.constant_reward = constant_reward
        self.discriminator = Discriminator(model.observation_space, model.action_space, **(network or {}))
        ranks.sync_gradients(self.discriminator.to(model.device))
        self.optimizer = th.optim.Adam(self.discriminator.parameters(), learning_rate, eps=1e-5, fused=True)

    def _rollout_rewards(self, ending_log_odds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.constant_reward:
            return np.ones_like(ending_log_odds), np.zeros_like(ending_log_odds)
        rollout = RolloutReader(self.model.rollout_buffer, self.model.device)
        self._train_discriminator(rollout)
        scores = self._score_rollout(rollout)
        # The last step's score tells the expert's kind of ending from others, such as a goal from a crash.
        absorbing_scores = scores + th.from_numpy(ending_log_odds)
        return imitation_reward(scores).numpy(), imitation_reward(absorbing_scores).numpy()

    def _train_discriminator(self, rollout: RolloutReader) -> None:
        model, discriminator, tally = self.model, self.discriminator, LossMeter()
        n_rows = model.rollout_buffer.rewards.size
        n_batches = math.ceil(self.epochs * min(n_rows, len(self.demonstrations) / ranks.n_ranks()) / self.batch_size)
        for rows in random_batches(n_rows, self.batch_size, n_batches):
            policy = discriminator.inputs(*rollout.pairs(rows))
            expert = discriminator.inputs(*expert_pairs(model, self.demonstrations, len(rows)))
            expert_scores, policy_scores = discriminator(expert), discriminator(policy)
            loss = self.loss(expert_scores, policy_scores)
            terms = {
                "discriminator_loss": loss,
                "expert_score": expert_scores.mean(),
                "policy_score": policy_scores.mean(),
            }
            if self.penalty:
                terms["gradient_penalty"] = gradient_penalty(discriminator, expert, policy)
                loss = loss + self.penalty * terms["gradient_penalty"]
            tally.add(terms)
            optimizer_step(self.optimizer, loss, MAX_GRAD_NORM)
        tally.record(self.logger, "gail")

    @th.no_grad()
    def _score_rollout(self, rollout: RolloutReader) -> th.Tensor:
        buffer, discriminator = self.model.rollout_buffer, self.discriminator
        scores = [
            discriminator(discriminator.inputs(*rollout.pairs(rows)))
            for rows in th.arange(buffer.rewards.size).split(SCORING_BATCH)
        ]
        return th.cat(scores).cpu().reshape(buffer.rewards.shape)

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"discriminator": self.discriminator, "optimizer": self.optimizer}
