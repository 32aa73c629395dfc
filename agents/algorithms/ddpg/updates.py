"""DDPG's gradient steps on one sample of the replay buffer, which is split into minibatches.

`TorchUpdates` serves any policy. `CompiledUpdates` computes the same for a small one on a CPU, several times as fast.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from torch import nn

from . import kernels
from .policy import DDPGPolicy

_ADAM_VARIANTS = ("amsgrad", "maximize", "decoupled_weight_decay")


class TorchUpdates:
    """All minibatches get their targets at once, from the target networks as they are now."""

    def __init__(self, policy: Any, steps: ReplayBufferSamples, discounts: th.Tensor, batch_size: int) -> None:
        self.actor, self.critic = policy.actor, policy.critic
        with th.no_grad():
            next_q = policy.critic_target(steps.next_observations, policy.actor_target(steps.next_observations))[0]
        parts = steps.observations, steps.actions, steps.rewards + discounts * next_q
        self.observations, self.actions, self.targets = (part.split(batch_size) for part in parts)

    def critic_step(self, index: int) -> float:
        values = self.critic(self.observations[index], self.actions[index])[0]
        return self._descend(self.critic.optimizer, nn.functional.mse_loss(values, self.targets[index]))

    def actor_step(self, index: int, penalty: float) -> float:
        *layers, squash = self.actor.mu
        pre_tanh = self.actor.extract_features(self.observations[index], self.actor.features_extractor)
        for layer in layers:
            pre_tanh = layer(pre_tanh)
        saturation = penalty * pre_tanh.square().mean()
        value = self.critic.q1_forward(self.observations[index], squash(pre_tanh)).mean()
        return self._descend(self.actor.optimizer, saturation - value)

    @staticmethod
    def _descend(optimizer: th.optim.Optimizer, loss: th.Tensor) -> float:
        parameters = optimizer.param_groups[0]["params"]
        for values, gradient in zip(parameters, th.autograd.grad(loss, parameters)):
            values.grad = gradient
        optimizer.step()
        return loss.item()


class CompiledUpdates:
    """Works in place on torch's parameters and optimiser states, so either class can resume the other's run."""

    def __init__(self, policy: Any, steps: ReplayBufferSamples, discounts: th.Tensor, batch_size: int) -> None:
        def minibatches(rows: th.Tensor) -> np.ndarray:  # (n_minibatches, features, batch_size)
            return np.ascontiguousarray(rows.numpy().reshape(-1, batch_size, rows.shape[1]).swapaxes(1, 2), np.float32)

        actor, critic = policy.actor.mu, policy.critic.q_networks[0].layers
        self.actor, self.actor_adam = _network(actor), _adam(actor, policy.actor.optimizer)
        self.critic, self.critic_adam = _network(critic), _adam(critic, policy.critic.optimizer)
        self.features, next_features = (
            minibatches(policy.actor.extract_features(observations, policy.actor.features_extractor))
            for observations in (steps.observations, steps.next_observations)
        )
        self.actions, self.scale = minibatches(steps.actions), policy.value_scale
        targets = _network(policy.actor_target.mu), _network(policy.critic_target.q_networks[0].layers)
        next_q = self.scale * np.stack([kernels.value_of_actor(*targets, features) for features in next_features])
        self.targets = minibatches(steps.rewards)[:, 0] + minibatches(discounts)[:, 0] * next_q

    @staticmethod
    def serves(policy: Any) -> bool:
        """Whether the kernels compute what torch would for this policy."""
        groups = [group for part in (policy.actor, policy.critic) for group in part.optimizer.param_groups]
        return (
            type(policy) is DDPGPolicy
            and policy.layer_norm
            and policy.device.type == "cpu"
            and policy.activation_fn is nn.ReLU
            and policy.optimizer_class is th.optim.Adam
            and not any(group.get(variant) for group in groups for variant in _ADAM_VARIANTS)
            and not policy.actor.features_extractor.state_dict()
            and all(each.requires_grad and each.dtype == th.float32 for group in groups for each in group["params"])
        )

    def critic_step(self, index: int) -> float:
        minibatch = self.features[index], self.actions[index], self.targets[index]
        return kernels.critic_step(self.critic, self.critic_adam, *minibatch, self.scale)

    def actor_step(self, index: int, penalty: float) -> float:
        features = self.features[index]
        return kernels.actor_step(self.actor, self.actor_adam, self.critic, features, self.scale, float(penalty))


def _linear(layers: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in layers if isinstance(layer, nn.Linear)]


def _network(layers: nn.Sequential) -> kernels.Network:
    weights, biases = zip(*((each.weight.detach().numpy(), each.bias.detach().numpy()) for each in _linear(layers)))
    return kernels.Network(weights, biases, any(isinstance(layer, nn.LayerNorm) for layer in layers))


def _adam(layers: nn.Sequential, optimizer: Any) -> kernels.Adam:
    parameters = [each for layer in _linear(layers) for each in (layer.weight, layer.bias)]
    states, group = [optimizer.state[values] for values in parameters], optimizer.param_groups[0]
    for values, state in zip(parameters, states):
        if not state:  # torch would create it at its first step
            state.update(step=th.zeros(()), exp_avg=th.zeros_like(values), exp_avg_sq=th.zeros_like(values))
    arrays = (_flat(state[name] for state in states) for name in ("step", "exp_avg", "exp_avg_sq"))
    settings = map(float, (group["lr"], *group["betas"], group["eps"], group["weight_decay"]))
    return kernels.Adam(_flat(parameters), *arrays, *settings)  # type: ignore[arg-type]


def _flat(tensors: Iterable[th.Tensor]) -> tuple[np.ndarray, ...]:
    return tuple(tensor.detach().view(-1).numpy() for tensor in tensors)
