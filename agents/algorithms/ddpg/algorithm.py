"""SB3's DDPG with the details of Lillicrap et al. 2015, as Koryakovskiy's curriculum study uses it."""

from typing import Any, ClassVar

import numpy as np
import stable_baselines3 as sb3
import torch as th
from stable_baselines3.common.noise import ActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.policies import BasePolicy, ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, get_actor_critic_arch
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import polyak_update, update_learning_rate
from stable_baselines3.td3.policies import Actor, TD3Policy
from torch import nn

from ...common import internals
from ...common.migration import MigratesOnLoad
from ...networks import mlp

OUTPUT_INIT_RANGE = 3e-3


class _QNetwork(nn.Module):
    """Q of an observation and an action, concatenated. The action enters at the second layer."""

    def __init__(self, n_features: int, n_actions: int, widths: list[int]) -> None:
        super().__init__()
        self.n_features = n_features
        self.first = mlp(n_features, widths[:1])
        self.rest = mlp(widths[0] + n_actions, widths[1:])
        self.rest.append(_init_output_layer(nn.Linear(widths[-1], 1)))

    def forward(self, pairs: th.Tensor) -> th.Tensor:
        return self.rest(th.cat([self.first(pairs[:, : self.n_features]), pairs[:, self.n_features :]], dim=1))


def _init_output_layer(layer: Any) -> nn.Module:
    """The other layers keep torch's default, which is the paper's: uniform within 1 / sqrt(fan-in)."""
    for values in layer.parameters():
        nn.init.uniform_(values, -OUTPUT_INIT_RANGE, OUTPUT_INIT_RANGE)
    return layer


class DDPGPolicy(TD3Policy):
    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Actor:
        actor = super().make_actor(features_extractor)
        _init_output_layer(actor.mu[-2])
        return actor

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        critic, widths = super().make_critic(features_extractor), get_actor_critic_arch(self.net_arch)[1]
        if len(widths) < 2:
            raise ValueError(f"its critic needs two hidden layers or more, but net_arch gives it {widths}.")
        sizes = critic.features_extractor.features_dim, int(np.prod(self.action_space.shape or ()))
        for index in range(critic.n_critics):
            critic.q_networks[index] = _QNetwork(*sizes, widths)
            critic.add_module(f"qf{index}", critic.q_networks[index])
        return critic.to(self.device)


class DDPG(MigratesOnLoad, sb3.DDPG):
    """DDPG as first published (Lillicrap et al. 2015).

    The actor, with noise, acts from the first step: a warm-up of random actions would only add falls.

    :param learning_rate: the actor's learning rate.
    :param critic_rate_ratio: the critic's learning rate, as a multiple of the actor's.
    :param critic_penalty: the critic's L2 weight decay.
    :param actor_penalty: the weight of the actor's mean squared output before tanh. It keeps tanh from saturating.
    :param learning_starts: steps that the buffer must hold before an update, also after it has been emptied.
    :param actor_every: the number of critic updates for each actor update.
    :param noise_decay: the fraction of the Ornstein-Uhlenbeck action noise that carries over to the next step.
    :param noise_scale: the standard deviation of what each step adds to that noise, for actions scaled to [-1, 1].
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": DDPGPolicy}

    def __init__(
        self,
        policy: Any,
        env: Any,
        *,
        learning_rate: float | Schedule = 1e-4,
        critic_rate_ratio: float = 10.0,
        critic_penalty: float = 1e-3,
        actor_penalty: float = 0.0,
        learning_starts: int = 1000,
        batch_size: int = 64,
        tau: float = 1e-3,
        actor_every: int = 1,
        noise_decay: float = 0.8,
        noise_scale: float = 0.15,
        **kwargs: Any,
    ) -> None:
        self.critic_rate_ratio, self.actor_every = critic_rate_ratio, actor_every
        self.critic_penalty, self.actor_penalty = critic_penalty, actor_penalty
        self.noise_decay, self.noise_scale = noise_decay, noise_scale
        options: dict[str, Any] = {"learning_starts": learning_starts, "batch_size": batch_size, "tau": tau}
        super().__init__(policy, env, learning_rate, **options, **kwargs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.critic.optimizer.param_groups[0]["weight_decay"] = self.critic_penalty
        if self.action_noise is None:
            mean = np.zeros(self.action_space.shape or ())
            self.action_noise = OrnsteinUhlenbeckActionNoise(mean, mean + self.noise_scale, 1 - self.noise_decay, dt=1)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        return super()._sample_action(0, action_noise, n_envs)

    def _update_learning_rate(self, optimizers: Any) -> None:
        super()._update_learning_rate(self.actor.optimizer)
        update_learning_rate(self.critic.optimizer, self.critic_rate_ratio * self.actor.optimizer.param_groups[0]["lr"])

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """SB3's update, except that all gradient steps share one target computation and one Polyak update."""
        if self.replay_buffer is None or self.replay_buffer.size() * self.n_envs <= self.learning_starts:
            return
        self._update_learning_rate(None)
        steps = self.replay_buffer.sample(gradient_steps * batch_size, env=self.get_vec_normalize_env())
        with th.no_grad():
            next_q = self.critic_target(steps.next_observations, self.actor_target(steps.next_observations))[0]
            discounts = self.gamma if steps.discounts is None else steps.discounts
            targets = steps.rewards + (1 - steps.dones) * discounts * next_q
        minibatches = (part.split(batch_size) for part in (steps.observations, steps.actions, targets))
        for observations, actions, target in zip(*minibatches):
            internals.count_updates(self)
            self._gradient_step("critic", nn.functional.mse_loss(self.critic(observations, actions)[0], target))
            if internals.n_updates(self) % self.actor_every == 0:
                self._gradient_step("actor", self._actor_loss(observations))
        tau = 1 - (1 - self.tau) ** gradient_steps
        polyak_update(self.critic.parameters(), self.critic_target.parameters(), tau)
        polyak_update(self.actor.parameters(), self.actor_target.parameters(), tau)

    def _actor_loss(self, observations: th.Tensor) -> th.Tensor:
        *layers, squash = self.actor.mu
        pre_tanh = self.actor.extract_features(observations, self.actor.features_extractor)
        for layer in layers:
            pre_tanh = layer(pre_tanh)
        return (
            self.actor_penalty * pre_tanh.square().mean()
            - self.critic.q1_forward(observations, squash(pre_tanh)).mean()
        )

    def _gradient_step(self, network: str, loss: th.Tensor) -> None:
        optimizer = getattr(self, network).optimizer
        parameters = optimizer.param_groups[0]["params"]
        for values, gradient in zip(parameters, th.autograd.grad(loss, parameters)):
            values.grad = gradient
        optimizer.step()
        self.logger.record(f"train/{network}_loss", loss.item())
