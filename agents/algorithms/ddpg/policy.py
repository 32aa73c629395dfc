"""DDPG's actor and critic: as first published, or with a normalised critic."""

import math
from itertools import pairwise
from typing import Any

import torch as th
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, get_actor_critic_arch
from stable_baselines3.td3.policies import Actor, TD3Policy
from torch import nn

from ...networks import mlp

OUTPUT_INIT_RANGE = 3e-3


class _QNetwork(nn.Module):
    """Q of an observation and an action, concatenated. The action enters at the second layer."""

    def __init__(self, n_features: int, n_actions: int, widths: list[int], scale: float) -> None:
        super().__init__()
        if len(widths) < 2:
            raise ValueError(f"its critic needs two hidden layers or more, but net_arch gives it {widths}.")
        self.n_features, self.scale = n_features, scale
        self.first = mlp(n_features, widths[:1])
        self.rest = mlp(widths[0] + n_actions, widths[1:])
        self.rest.append(_init_output_layer(nn.Linear(widths[-1], 1)))

    def forward(self, pairs: th.Tensor) -> th.Tensor:
        hidden = self.first(pairs[:, : self.n_features])
        return self.scale * self.rest(th.cat([hidden, pairs[:, self.n_features :]], dim=1))


class _NormalisedQNetwork(nn.Module):
    """Q of an observation and an action, concatenated. Each hidden layer has a LayerNorm with no parameters."""

    def __init__(self, sizes: list[int], activation: type[nn.Module], scale: float) -> None:
        super().__init__()
        self.layers, self.scale = nn.Sequential(), scale
        for before, after in pairwise(sizes):
            self.layers.extend([nn.Linear(before, after), nn.LayerNorm(after, elementwise_affine=False), activation()])
        self.layers.append(_init_output_layer(nn.Linear(sizes[-1], 1)))

    def forward(self, pairs: th.Tensor) -> th.Tensor:
        return self.scale * self.layers(pairs)


def _init_output_layer(layer: Any) -> nn.Module:
    """The other layers keep torch's default, which is the paper's: uniform within 1 / sqrt(fan-in)."""
    for values in layer.parameters():
        nn.init.uniform_(values, -OUTPUT_INIT_RANGE, OUTPUT_INIT_RANGE)
    return layer


class DDPGPolicy(TD3Policy):
    """By default, the networks of Lillicrap et al. 2015.

    :param layer_norm: the critic takes the action at its first layer, and normalises each hidden layer. That bounds
        its values for actions that it has not seen, and keeps it stable at high learning rates.
    :param value_scale: multiplies the critic's output, so that small weights can give the task's returns.
    """

    def __init__(self, *args: Any, layer_norm: bool = False, value_scale: float = 1.0, **kwargs: Any) -> None:
        if not isinstance(layer_norm, bool):
            raise ValueError(f"policy_kwargs.layer_norm is {layer_norm!r}, and should be true or false.")
        if not (isinstance(value_scale, int | float) and 0 < value_scale < math.inf):
            raise ValueError(f"policy_kwargs.value_scale is {value_scale!r}, and should be a number above 0.")
        self.layer_norm, self.value_scale = layer_norm, float(value_scale)
        super().__init__(*args, **kwargs)

    def make_actor(self, features_extractor: BaseFeaturesExtractor | None = None) -> Actor:
        actor = super().make_actor(features_extractor)
        _init_output_layer(actor.mu[-2])
        return actor

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        critic, widths = super().make_critic(features_extractor), get_actor_critic_arch(self.net_arch)[1]
        n_features, n_actions = critic.features_extractor.features_dim, math.prod(self.action_space.shape or ())
        for index in range(critic.n_critics):
            critic.q_networks[index] = (
                _NormalisedQNetwork([n_features + n_actions, *widths], self.activation_fn, self.value_scale)
                if self.layer_norm
                else _QNetwork(n_features, n_actions, widths, self.value_scale)
            )
            critic.add_module(f"qf{index}", critic.q_networks[index])
        return critic.to(self.device)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"layer_norm": self.layer_norm, "value_scale": self.value_scale}
