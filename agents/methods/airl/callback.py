"""AIRL (Fu et al. 2018) as a callback, so that it logs, saves and resumes like any other method.

The reward network is the `imitation` library's. The library's trainer is not used: it calls `learn` once a round,
which breaks schedules, and it cannot be saved.
"""

from typing import Any

import numpy as np
import torch as th
from gymnasium import spaces
from imitation.rewards.reward_nets import BasicShapedRewardNet
from imitation.util.networks import RunningNorm, evaluating, training
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from torch.nn.functional import binary_cross_entropy_with_logits

from ...common import ranks
from ...common.batches import policy_actions
from ...common.updates import LossMeter, optimizer_step
from ...demos.cloning import model_actions, model_inputs
from ...demos.store import Demonstrations
from ..learned_reward.callback import LearnedReward
from ..learned_reward.method import EVERY, EXPERT_SHARE
from ..learned_reward.reward import StepReader

Transitions = tuple[th.Tensor, th.Tensor, th.Tensor]  # observations, actions and next observations
MIN_LOG_PROB = -20.0  # a replay buffer's old actions can be so unlikely now that one would outweigh a whole batch


def check_model(model: Any) -> None:
    """Raise a ValueError unless AIRL can train this model."""
    if not isinstance(model.observation_space, spaces.Box) or is_image_space(model.observation_space):
        raise ValueError("AIRL takes flat observations only. For others, choose GAIL.")
    is_feedforward = isinstance(model.policy, ActorCriticPolicy) and not hasattr(model.policy, "lstm_actor")
    if not (is_feedforward or hasattr(getattr(model.policy, "actor", None), "action_dist")):
        raise ValueError(
            "AIRL needs the probability that the policy gives a demonstrated action, from the observation alone. "
            f"{type(model).__name__} cannot give that. Choose GAIL, or an algorithm such as PPO or SAC."
        )


class AIRL(LearnedReward):
    """Makes an SB3 algorithm with a stochastic policy imitate: `model.learn(steps, AIRL(model, demonstrations))`.

    :param updates: on policy, the reward network's gradient steps after each rollout.
    :param every: off policy, the environment steps between two of its gradient steps.
    :param expert_share: off policy, the share of demonstrated steps in each batch that the model samples.
    """

    needs_next_observations = True

    def __init__(
        self,
        model: BaseAlgorithm,
        demonstrations: Demonstrations,
        *,
        learning_rate: float = 1e-3,
        batch_size: int = 256,
        updates: int = 8,
        every: int = EVERY,
        expert_share: float = EXPERT_SHARE,
        task_reward_weight: float = 0.0,
    ) -> None:
        super().__init__(model, demonstrations, task_reward_weight, every, expert_share)
        check_model(model)
        self.batch_size, self.updates = batch_size, updates
        self.reward_net = BasicShapedRewardNet(
            model.observation_space,
            model.action_space,
            discount_factor=self.model.gamma,
            normalize_input_layer=RunningNorm,
        ).to(model.device)
        self.optimizer = th.optim.Adam(self.reward_net.parameters(), learning_rate)
        ranks.sync_gradients(self.reward_net)

    def train_on_rollout(self, steps: StepReader) -> None:
        self.train_on_replay(steps, self.updates)

    def train_on_replay(self, steps: StepReader, n_batches: int) -> None:
        meter = LossMeter()
        is_expert = (th.arange(2 * self.batch_size, device=self.model.device) < self.batch_size).float()
        for _ in range(n_batches):
            policy = self._policy_transitions(steps, np.random.randint(steps.n_rows, size=self.batch_size))
            observations, actions, following = (th.cat(pair) for pair in zip(self._expert_transitions(), policy))
            with training(self.reward_net):
                logits = self._shaped_rewards(observations, actions, following) - self._log_prob(observations, actions)
            loss = binary_cross_entropy_with_logits(logits, is_expert)
            meter.add({"discriminator_loss": loss})
            optimizer_step(self.optimizer, loss)
        ranks.broadcast_state(self.reward_net)  # for the statistics of its inputs, which no gradient carries
        meter.record(self.logger, "gail")

    @th.no_grad()
    def rewards(
        self, steps: StepReader, rows: np.ndarray, ending_log_odds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        with evaluating(self.reward_net):
            rewards = self._shaped_rewards(*self._policy_transitions(steps, rows)).cpu().numpy()
        # These rewards are log-odds with no floor. An ending that is never the expert's is as bad as the worst step.
        return rewards, np.maximum(rewards + ending_log_odds, rewards.min())

    def _shaped_rewards(self, observations: th.Tensor, actions: th.Tensor, following: th.Tensor) -> th.Tensor:
        # No step is `done`: the library would drop the shaping term there, as if the absorbing state were worth 0.
        dones = th.zeros(len(actions), device=actions.device)
        encoded = preprocess_obs(actions, self.model.action_space)
        return self.reward_net(observations.float(), encoded, following.float(), dones)

    @th.no_grad()
    def _log_prob(self, observations: th.Tensor, actions: th.Tensor) -> th.Tensor:
        policy = self.model.policy
        if policy.squash_output:
            actions = th.as_tensor(policy.scale_action(actions.cpu().numpy()), device=actions.device)
        if isinstance(policy, ActorCriticPolicy):
            return policy.evaluate_actions(observations, actions)[1]
        policy.set_training_mode(False)
        mean, log_std, keywords = policy.actor.get_action_dist_params(observations)
        distribution = policy.actor.action_dist.proba_distribution(mean, log_std, **keywords)
        return distribution.log_prob(actions.flatten(1)).clamp(min=MIN_LOG_PROB)

    def _policy_transitions(self, steps: StepReader, rows: np.ndarray) -> Transitions:
        observations, actions = steps.pairs(th.from_numpy(rows))
        return observations, self._as_executed(actions), steps.next_observations(th.from_numpy(rows))

    def _expert_transitions(self) -> Transitions:
        model, rows = self.model, np.random.randint(len(self.demonstrations), size=self.batch_size)
        steps, (following, _) = self.demonstrations.read(rows), self.demonstrations.read_following(rows)
        actions = self._as_executed(th.as_tensor(model_actions(model, steps.actions), device=model.device))
        return model_inputs(model, steps.observations), actions, model_inputs(model, following)

    def _as_executed(self, actions: th.Tensor) -> th.Tensor:
        """Return the actions in the action space's shape, and clipped to its bounds as the environment got them."""
        space = self.model.action_space
        actions = policy_actions(actions, space).reshape(-1, *space.shape)
        if isinstance(space, spaces.Box):
            return actions.clamp(*(th.as_tensor(bound).to(actions) for bound in (space.low, space.high)))
        return actions

    def _parts(self) -> dict[str, Any]:
        return super()._parts() | {"reward_net": self.reward_net, "optimizer": self.optimizer}
