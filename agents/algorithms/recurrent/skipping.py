"""A recurrent policy whose heads see the present observation directly, and its memory beside it."""

import math
from functools import partial
from typing import Any

import torch as th
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, MlpExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import Tensor, nn

from ...common.spaces import as_parts, members
from ...networks import mlp
from .policy import MlpLstmPolicy


class SkipLSTM(nn.LSTM):
    """Each output is the input, followed by the LSTM's own output."""

    passes_inputs = True

    def forward(self, inputs: Tensor, states: Any = None) -> Any:  # type: ignore[override]
        outputs, states = super().forward(inputs, states)
        return th.cat([inputs, outputs], dim=-1), states


class DenseExtractor(BaseFeaturesExtractor):
    """One normalised layer over all parts of the observation."""

    def __init__(self, observation_space: spaces.Space, width: int = 128) -> None:
        super().__init__(observation_space, width)
        sizes = {key: get_flattened_obs_dim(part) for key, part in members(observation_space).items()}
        self.keys, self.layer = list(sizes), mlp(sum(sizes.values()), [width], layer_norm=True)

    def forward(self, observations: Any) -> Tensor:
        parts = as_parts(observations)
        return self.layer(th.cat([parts[key].flatten(1) for key in self.keys], dim=1))


class SkipLstmPolicy(MlpLstmPolicy):
    """Learns to react as quickly as a policy without memory, since nothing has to pass through the LSTM's gates.

    The actor and the critic share no weights. The keywords are those of `MlpLstmPolicy`.
    """

    def __init__(
        self, observation_space: spaces.Space, action_space: spaces.Space, lr_schedule: Schedule, **kwargs: Any
    ) -> None:
        if kwargs.get("shared_lstm") or not kwargs.get("enable_critic_lstm", True):
            raise ValueError("SkipLstmPolicy's critic has its own LSTM. Leave out shared_lstm and enable_critic_lstm.")
        defaults: dict[str, Any] = {
            "features_extractor_class": DenseExtractor,
            "share_features_extractor": False,
            "lstm_hidden_size": 64,
            "net_arch": [128],
            "activation_fn": nn.ReLU,
        }
        super().__init__(observation_space, action_space, lr_schedule, **defaults | kwargs)
        layers = self.net_arch
        if not all((layers.get("pi"), layers.get("vf")) if isinstance(layers, dict) else [layers]):
            raise ValueError("SkipLstmPolicy's actor and critic each need a hidden layer. Give one in net_arch.")
        self.mlp_extractor = MlpExtractor(self.features_dim + self.lstm_output_dim, self.net_arch, self.activation_fn)
        if self.ortho_init:
            self.mlp_extractor.apply(partial(self.init_weights, gain=math.sqrt(2)))
        sizes = self.features_dim, self.lstm_actor.hidden_size, self.lstm_actor.num_layers
        self.lstm_actor, self.lstm_critic = (SkipLSTM(*sizes, **self.lstm_kwargs) for _ in range(2))
        self.optimizer = self.optimizer_class(self.parameters(), lr=lr_schedule(1), **self.optimizer_kwargs)  # type: ignore[call-arg]
