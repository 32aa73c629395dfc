"""GAIL (Ho and Ermon 2016): a discriminator rewards the policy for steps that look like the expert's."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.base_class import BaseAlgorithm

from ...common import ranks
from ...common.batches import random_batches
from ...common.spaces import has_images
from ...common.updates import LossMeter, optimizer_step
from ...demos.cloning import expert_pairs
from ...demos.store import Demonstrations
from ..learned_reward.callback import LearnedReward, is_off_policy
from ..learned_reward.method import EVERY, EXPERT_SHARE
from ..learned_reward.reward import StepReader
from .discriminator import Discriminator
from .losses import gradient_penalty, imitation_reward, logistic_loss, replay_reward, wasserstein_loss
from .settings import SMALL_TASK_KEYS, GAILSettings

LOSSES = {"wasserstein": wasserstein_loss, "logistic": logistic_loss}
MAX_GRAD_NORM = 0.5
IMAGES_AT_ONCE, VECTORS_AT_ONCE = 256, 1024  # in scoring a rollout; more would not stay in the processor's cache


class GAIL(LearnedReward):
    """Makes an SB3 algorithm imitate: `model.learn(steps, callback=GAIL(model, demonstrations))`.

    It works with a rollout buffer and with a replay buffer. The reward pays neither for staying alive nor for dying,
    because the absorbing state after a termination is rewarded too.

    :param loss: "wasserstein" (the default on policy) or "logistic" (the default off policy).
    :param penalty: the weight of the gradient penalty. By default it is 10 on policy, and 0.1 off policy.
    :param learning_rate: the discriminator's. By default it is 2.5e-4 on policy, and 3e-3 off policy.
    :param epochs: on policy, the discriminator's passes over each rollout, or over the demonstrations if those are
        shorter. It may be a fraction.
    :param every: off policy, the environment steps between two gradient steps of the discriminator.
    :param expert_share: off policy, the share of demonstrated steps in each batch that the model samples.
    :param task_reward_weight: the share of the task's own reward. Both rewards are normalised before they are mixed.
    :param constant_reward: pay 1 for every step in place of the discriminator's reward. This is the control
        that shows how much a task's success owes to mere survival.
    :param network: keywords of `Discriminator`.
    """

    def __init__(
        self,
        model: BaseAlgorithm,
        demonstrations: Demonstrations,
        *,
        loss: str | None = None,
        penalty: float | None = None,
        learning_rate: float | None = None,
        batch_size: int = 256,
        epochs: float = 2.0,
        every: int = EVERY,
        expert_share: float = EXPERT_SHARE,
        task_reward_weight: float = 0.0,
        constant_reward: bool = False,
        network: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(model, demonstrations, task_reward_weight, every, expert_share)
        usual = GAILSettings(**SMALL_TASK_KEYS) if is_off_policy(model) else GAILSettings()
        loss = usual.gail_loss if loss is None else loss
        if loss not in LOSSES:
            raise ValueError(f"There is no GAIL loss {loss!r}. Choose {' or '.join(LOSSES)}.")
        self.loss, self.penalty = LOSSES[loss], usual.gail_penalty if penalty is None else penalty
        learning_rate = usual.gail_learning_rate if learning_rate is None else learning_rate
        self.batch_size, self.epochs = batch_size, epochs
        self.constant_reward = constant_reward
        network = {"policy_extractor": model.policy.features_extractor_class} | (network or {})
        self.discriminator = Discriminator(model.observation_space, model.action_space, **network)
        ranks.sync_gradients(self.discriminator.to(model.device))
        self.optimizer = th.optim.Adam(self.discriminator.parameters(), learning_rate, eps=1e-5, fused=True)

    def train_on_rollout(self, steps: StepReader) -> None:
        n_steps = min(steps.n_rows, len(self.demonstrations) / ranks.n_ranks())
        n_batches = math.ceil(self.epochs * n_steps / self.batch_size)
        self._train(steps, random_batches(steps.n_rows, self.batch_size, n_batches))

    def train_on_replay(self, steps: StepReader, n_batches: int) -> None:
        self._train(steps, th.from_numpy(np.random.randint(steps.n_rows, size=(n_batches, self.batch_size))))

    def _train(self, steps: StepReader, batches: Iterable[th.Tensor]) -> None:
        if self.constant_reward:
            return
        discriminator, meter = self.discriminator, LossMeter()
        for rows in batches:
            policy = discriminator.inputs(*steps.pairs(rows))
            expert = discriminator.inputs(*expert_pairs(self.model, self.demonstrations, len(rows)))
            both = {key: th.cat([expert[key], policy[key]]) for key in expert}
            expert_scores, policy_scores = discriminator(both).chunk(2)
            loss = self.loss(expert_scores, policy_scores)
            terms = {
                "discriminator_loss": loss,
                "expert_score": expert_scores.mean(),
                "policy_score": policy_scores.mean(),
            }
            if self.penalty:
                terms["gradient_penalty"] = gradient_penalty(discriminator, expert, policy)
                loss = loss + self.penalty * terms["gradient_penalty"]
            meter.add(terms)
            optimizer_step(self.optimizer, loss, MAX_GRAD_NORM)
        meter.record(self.logger, "gail")

    @th.no_grad()
    def rewards(
        self, steps: StepReader, rows: np.ndarray, ending_log_odds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.constant_reward:
            return np.ones_like(ending_log_odds), np.zeros_like(ending_log_odds)
        size = IMAGES_AT_ONCE if has_images(self.model.observation_space) else VECTORS_AT_ONCE
        size = len(rows) if is_off_policy(self.model) else size
        discriminator, batches = self.discriminator, th.from_numpy(rows).split(size)
        scores = th.cat([discriminator(discriminator.inputs(*steps.pairs(batch))) for batch in batches]).cpu()
        # The last step's score tells the expert's kind of ending from others, such as a goal from a crash.
        absorbing_scores = scores + th.from_numpy(ending_log_odds)
        reward = replay_reward if is_off_policy(self.model) else imitation_reward
        return reward(scores).numpy(), reward(absorbing_scores).numpy()

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"discriminator": self.discriminator, "optimizer": self.optimizer}
